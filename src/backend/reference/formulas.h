#pragma once

#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "backend/shapes.h"

namespace coppice::reference {

inline double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline double curved(Curve curve, double x) {
  if (curve == Curve::kGelu)
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  return curve == Curve::kExactGelu ? x / 2 * (1 + std::erf(x / std::numbers::sqrt2)) : x;
}

// RMS normalisation. The weights may be null.
inline std::vector<float> normalized(std::span<const float> values, const float* weights, float epsilon) {
  const auto count = static_cast<double>(values.size());
  const auto scale = static_cast<float>(1 / std::sqrt(dot(values, values) / count + epsilon));
  std::vector<float> out(values.size());
  for (size_t i = 0; i < out.size(); ++i) out[i] = values[i] * scale * (weights == nullptr ? 1 : weights[i]);
  return out;
}

}  // namespace coppice::reference
