#pragma once

#include <array>
#include <string>

#include "backend/growing_array.h"
#include "model/weights.h"

namespace coppice {

// The ranges within which a matrix's input and output were held while it was trained, and so must be.
class Clip {
 public:
  // After the matrix's name, these name the four bounds.
  static constexpr std::array kSuffixes = {".input_min", ".input_max", ".output_min", ".output_max"};

  Clip(WeightLoader& weights, const std::string& matrix) {
    for (size_t i = 0; i < bounds_.size(); ++i) bounds_.at(i) = weights.number(matrix + kSuffixes.at(i));
  }

  // The projection may not accumulate.
  void project(Backend& backend, const Input& input, const Projection& projection, GrowingArray<float>& spare) const {
    const MatrixLayout& layout = projection.matrix->layout;
    const auto clamp = [&](DevicePtr<float> rows, int width, float low, float high) {
      backend.map_rows({.values = rows, .rows = input.rows, .width = width, .out = rows, .low = low, .high = high});
    };
    const auto clamped = spare.reserve(backend, static_cast<size_t>(input.rows) * layout.cols);
    backend.sum_rows({input, layout.cols, clamped, false});
    clamp(clamped, layout.cols, bounds_[0], bounds_[1]);
    backend.project({clamped, input.rows}, {&projection, 1});
    clamp(projection.out, layout.rows, bounds_[2], bounds_[3]);
  }

 private:
  std::array<float, kSuffixes.size()> bounds_{};
};

}  // namespace coppice
