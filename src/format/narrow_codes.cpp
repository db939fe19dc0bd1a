#include "format/narrow_codes.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace coppice {
namespace {

// The levels are the odd multiples of a unit, up to this one.
constexpr int kTopOddLevel = 15;
constexpr int kLowestTopTried = 7;

struct OddLevels {
  std::array<uint8_t, kNarrowGroup> codes{};
  float unit = 0;
  double energy = -1;  // Of the rounded values. The more they keep, the less is their error.
};

// Puts the largest magnitude at the level `top`, and fits the unit by least squares.
OddLevels fit_odd_levels(std::span<const float> values, double peak, int top) {
  OddLevels fit;
  const double codes_per_value = peak > 0 ? top / (2 * peak) : 0;
  double product = 0;
  int squares = 0;
  for (int at = 0; at < kNarrowGroup; ++at) {
    const int code = static_cast<int>(values[at] * codes_per_value + 8);
    const int level = 2 * code - kTopOddLevel;
    fit.codes[at] = code;
    product += double{values[at]} * level;
    squares += level * level;
  }
  fit.unit = static_cast<float>(product / squares);
  fit.energy = product * product / squares;
  return fit;
}

OddLevels best_odd_levels(std::span<const float> values) {
  float peak = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) return {.unit = value};
    peak = std::max(peak, std::abs(value));
  }
  OddLevels best;
  for (int top = kTopOddLevel; top >= kLowestTopTried; top -= 2) {
    if (const OddLevels fit = fit_odd_levels(values, peak, top); fit.energy > best.energy) best = fit;
  }
  return best;
}

}  // namespace

CodedValues narrow_codes(std::span<const float> values) {
  CodedValues narrow(values.size(), kNarrowGroup);
  for (size_t group = 0; group < narrow.scales.size(); ++group) {
    const OddLevels fit = best_odd_levels(values.subspan(group * kNarrowGroup, kNarrowGroup));
    std::ranges::copy(fit.codes, &narrow.codes[group * kNarrowGroup]);
    narrow.scales[group] = 2 * fit.unit;
    narrow.biases[group] = -kTopOddLevel * fit.unit;
  }
  return narrow;
}

}  // namespace coppice
