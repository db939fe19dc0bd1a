#include "vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace coppice {
namespace {

constexpr int kWeightBits = 22;

double filter_reach(Resampling resampling) {
  return resampling == Resampling::kBilinear ? 1 : resampling == Resampling::kBicubic ? 2 : 3;
}

double filter_at(Resampling resampling, double distance) {
  const double x = std::abs(distance);
  if (x >= filter_reach(resampling)) return 0;
  if (resampling == Resampling::kBilinear) return 1 - x;
  if (resampling == Resampling::kBicubic)
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
  const auto sinc = [](double at) { return at == 0 ? 1 : std::sin(at * std::numbers::pi) / (at * std::numbers::pi); };
  return sinc(x) * sinc(x / 3);
}

// The inputs that make one output.
struct Taps {
  int first;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_between(int inputs, int outputs, Resampling resampling) {
  const double step = static_cast<double>(inputs) / outputs;
  const double widening = std::max(step, 1.0);
  const double reach = filter_reach(resampling) * widening;
  std::vector<Taps> all;
  for (int output = 0; output < outputs; ++output) {
    const double centre = (output + 0.5) * step;
    Taps& taps = all.emplace_back(Taps{std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0), {}});
    std::vector<double> weights;
    for (int input = taps.first; input < std::min(static_cast<int>(std::floor(centre + reach + 0.5)), inputs); ++input)
      weights.push_back(filter_at(resampling, (input - centre + 0.5) / widening));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (const double weight : weights)
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits))));
  }
  return all;
}

uint8_t rounded_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255));
}

Pixels resize_across(const Pixels& in, int width, Resampling resampling) {
  const std::vector<Taps> all = taps_between(in.size.width, width, resampling);
  Pixels out{{width, in.size.height}, {}};
  out.rgb.resize(out.size.pixels() * Pixels::kChannels);
  uint8_t* next = out.rgb.data();
  for (int y = 0; y < in.size.height; ++y) {
    for (const Taps& taps : all) {
      std::array<int32_t, Pixels::kChannels> sums{};
      for (const uint8_t* value = in.at(y, taps.first); const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *value++;
      }
      next = std::ranges::transform(sums, next, rounded_byte).out;
    }
  }
  return out;
}

Pixels resize_down(const Pixels& in, int height, Resampling resampling) {
  Pixels out{{in.size.width, height}, {}};
  out.rgb.resize(out.size.pixels() * Pixels::kChannels);
  std::vector<int32_t> sums(static_cast<size_t>(in.size.width) * Pixels::kChannels);
  for (uint8_t* next = out.rgb.data(); const Taps& taps : taps_between(in.size.height, height, resampling)) {
    std::ranges::fill(sums, 0);
    for (const uint8_t* value = in.at(taps.first, 0); const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *value++;
    }
    next = std::ranges::transform(sums, next, rounded_byte).out;
  }
  return out;
}

}  // namespace

Pixels resize_picture(Pixels pixels, PictureSize size, Resampling resampling) {
  if (size.width != pixels.size.width) pixels = resize_across(pixels, size.width, resampling);
  if (size.height != pixels.size.height) pixels = resize_down(pixels, size.height, resampling);
  return pixels;
}

}  // namespace coppice
