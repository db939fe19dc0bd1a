#pragma once

#include <array>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "format/matrix.h"

namespace coppice {

inline constexpr std::array kEncodings = {Encoding::kQ4,    Encoding::kQ5,  Encoding::kQ6,    Encoding::kQ8,
                                          Encoding::kF16,   Encoding::kQ8S, Encoding::kQ4G16, Encoding::kQ4G32,
                                          Encoding::kQ4G64, Encoding::kQ4S, Encoding::kIq4,   Encoding::kFp4};

inline std::vector<float> normal_values(std::mt19937& random, size_t count, float deviation = 1, float mean = 0) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline std::vector<std::byte> packed_matrix(const MatrixLayout& layout, std::span<const float> values) {
  std::vector<std::byte> tiles(layout.bytes());
  pack_rows(layout, values, tiles);
  return tiles;
}

// |actual - expected| / |expected|
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return actual.size() == expected.size() ? std::sqrt(error / size) : INFINITY;
}

}  // namespace coppice
