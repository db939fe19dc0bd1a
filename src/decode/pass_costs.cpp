#include "decode/pass_costs.h"

#include <algorithm>
#include <cmath>

namespace coppice {
namespace {

// The first guess: a memory speed, and the rows at which arithmetic takes as long as reading. Hoping for a little more
// than most CPUs give makes larger trees get tried.
constexpr double kGuessedBytesPerSecond = 25e9;
constexpr double kGuessedFreeRows = 5;

constexpr double kLargestSurprise = 0.25;  // In log time. More than this is the system's doing, not the tree's.
constexpr double kScaleRate = 0.15;
constexpr double kSlowestShapeRate = 0.04;
constexpr double kShapeSpread = 0.35;  // In log rows.

}  // namespace

PassCosts::PassCosts(uint64_t weight_bytes)
    : log_scale_(std::log(static_cast<double>(weight_bytes + 1) / kGuessedBytesPerSecond)) {
  for (int rows = 1; rows <= kMaxRows; ++rows) {
    log_shape_[rows] = std::log(0.02 * rows + std::cbrt(1 + std::pow(rows / kGuessedFreeRows, 3)));
  }
  tabulate();
}

double PassCosts::seconds(int rows) const {
  return rows <= kMaxRows ? seconds_[rows] : seconds_[kMaxRows] * rows / kMaxRows;
}

void PassCosts::observe(int rows, double seconds) {
  if (rows > kMaxRows || seconds <= 0) return;
  const double surprise = std::log(seconds) - log_scale_ - log_shape_[rows];
  // A first pass may be slowed by cold memory, so the second sets the scale too.
  if (++observations_ <= 2) {
    log_scale_ += surprise;
  } else {
    const double step = std::clamp(surprise, -kLargestSurprise, kLargestSurprise);
    log_scale_ += kScaleRate * step;
    const double rate = std::max(kSlowestShapeRate, 1 / (3 + evidence_[rows]));
    for (int size = 1; size <= kMaxRows; ++size) {
      const double distance = std::log(static_cast<double>(size) / rows) / kShapeSpread;
      // Sizes above that have never run follow this one, as nothing better is known of them.
      const double nearness = std::exp(-distance * distance / 2);
      log_shape_[size] += rate * step * (size > rows && evidence_[size] < 1 ? 1 : nearness);
      evidence_[size] += nearness;
    }
  }
  tabulate();
}

void PassCosts::tabulate() {
  for (int rows = 1; rows <= kMaxRows; ++rows) {
    seconds_[rows] = std::max(std::exp(log_scale_ + log_shape_[rows]), seconds_[rows - 1] * 1.01);
  }
}

}  // namespace coppice
