#pragma once

#include "backend/cpu/generic/vectors.h"

// LayerNorm, clamps and curves.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

// The normal distribution's tail is by formula 7.1.26 of Abramowitz and Stegun, which is good to 1e-7.
COPPICE_INLINE Floats exact_gelu(Floats x) {
  const auto size = Floats(Ints(x) & 0x7FFFFFFF);
  const Floats t = 1 / multiply_add(size, splat(0.231641888F), splat(1));
  Floats series = multiply_add(t, splat(0.5307027145F), splat(-0.7265760135F));
  series = multiply_add(series, t, splat(0.7107068705F));
  series = multiply_add(series, t, splat(-0.142248368F));
  series = multiply_add(series, t, splat(0.127414796F));
  return larger(Floats{}, x) - size * t * series * exponential(x * x * -0.5F);
}

struct Moments {
  float mean = 0;
  float inverse_deviation = 1;
};

inline Moments moments_of(const float* values, int count, float epsilon) {
  Floats sums{};
  for (int i = 0; i < count; i += kLanes) sums += load_first(values + i, count - i);
  const float mean = lane_sum(sums)[0] / static_cast<float>(count);
  Floats squares{};
  for (int i = 0; i < count; i += kLanes) {
    const Floats gaps = lane_numbers(AllLanes{}) < count - i ? load_first(values + i, count - i) - mean : Floats{};
    squares = multiply_add(gaps, gaps, squares);
  }
  return {mean, 1 / __builtin_sqrtf(lane_sum(squares)[0] / static_cast<float>(count) + epsilon)};
}

inline void map_row(const RowMap& shared, int row) {
  const RowMap map = shared;  // So that no store can be taken to change it.
  const size_t first = static_cast<size_t>(row) * map.width;
  const float* values = map.values.address + first;
  const Moments moments = map.epsilon > 0 ? moments_of(values, map.width, map.epsilon) : Moments{};
  for (int i = 0; i < map.width; i += kLanes) {
    const int left = map.width - i;
    Floats value = load_first(values + i, left);
    if (map.epsilon > 0) value = (value - moments.mean) * moments.inverse_deviation;
    if (map.scales.address != nullptr)
      value = multiply_add(value, load_first(map.scales.address + i, left), load_first(map.shifts.address + i, left));
    value = exact_clamp<VectorLanes>(value, map.low, map.high);
    if (map.curve == Curve::kGelu) value = activate(Activation::kGelu, value);
    if (map.curve == Curve::kExactGelu) value = exact_gelu(value);
    if (map.factors.address != nullptr) value *= load_first(map.factors.address + first + i, left);
    store_first(map.out.address + first + i, value, left);
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
