#include "decode/pass_costs.h"

#include <algorithm>
#include <cmath>

namespace coppice {
namespace {

// The first guess: a memory speed, and the rows at which arithmetic takes as long as reading.
constexpr double kGuessedBytesPerSecond = 25e9;
constexpr double kGuessedFreeRows = 6;

constexpr double kGuessedExpertPower = 0.7;  // As in published traces of Gemma 4.
constexpr double kExpertPowerMemory = 0.9;

// The shape of the curve, fitted to passes of 1 to 32 rows on Zen 3.
constexpr double kKneeSharpness = 3;
constexpr double kUnpackingRows = 0.5;  // Unpacking the weights costs as much as this many rows.

// Standard deviations of log time: of the first guess, of its drift in one pass, and of a measurement.
constexpr double kFirstSharedDoubt = 3;
constexpr double kFirstSeparateDoubt = 0.8;
constexpr double kSharedDrift = 0.03;
constexpr double kSeparateDrift = 0.01;
constexpr double kTimingNoise = 0.1;
constexpr double kLargestSurprise = 2.5;  // In deviations. More is the system's doing, not the pass's.

}  // namespace

PassCosts::PassCosts(const WeightTraffic& traffic) : traffic_(traffic), expert_power_(kGuessedExpertPower) {
  traffic_.shared += 1;
  const double reading = static_cast<double>(traffic_.shared + traffic_.row_experts) / kGuessedBytesPerSecond;
  logs_ = {std::log(reading), std::log(reading / kGuessedFreeRows)};
  add_doubt(kFirstSharedDoubt, kFirstSeparateDoubt);
  tabulate();
}

double PassCosts::expert_bytes(int rows) const {
  return std::min(static_cast<double>(traffic_.row_experts) * std::pow(rows, expert_power_),
                  static_cast<double>(traffic_.all_experts));
}

PassCosts::Prediction PassCosts::predict(int rows, double expert_bytes) const {
  const auto shared = static_cast<double>(traffic_.shared);
  const double growth = (shared + expert_bytes) / (shared + static_cast<double>(traffic_.row_experts));
  const double reading = std::exp(kKneeSharpness * (logs_[0] + std::log(growth)));
  const double arithmetic = std::exp(kKneeSharpness * (logs_[1] + std::log(rows + kUnpackingRows)));
  const double both = reading + arithmetic;
  return {std::pow(both, 1 / kKneeSharpness), {reading / both, arithmetic / both}};
}

void PassCosts::add_doubt(double shared, double separate) {
  for (size_t i = 0; i < 2; ++i) {
    for (size_t j = 0; j < 2; ++j) covariance_[i][j] += shared * shared + (i == j ? separate * separate : 0);
  }
}

void PassCosts::observe(int rows, double seconds, uint64_t used_bytes) {
  if (seconds <= 0) return;
  const double used = used_bytes > 0 ? static_cast<double>(used_bytes) : expert_bytes(rows);
  if (used_bytes > 0 && rows > 1) {
    const double power = std::log(used / static_cast<double>(traffic_.row_experts)) / std::log(rows);
    expert_power_ = std::lerp(power, expert_power_, kExpertPowerMemory);
  }
  add_doubt(kSharedDrift, kSeparateDrift);
  // A part that no recent pass has shown must not drift out of reach.
  logs_[0] = std::clamp(logs_[0], logs_[1], logs_[1] + std::log(4 * kMaxRows));
  const auto [expected, shares] = predict(rows, used);
  Pair spread{};
  for (size_t i = 0; i < 2; ++i) spread[i] = covariance_[i][0] * shares[0] + covariance_[i][1] * shares[1];
  const double variance = spread[0] * shares[0] + spread[1] * shares[1] + kTimingNoise * kTimingNoise;
  const double limit = kLargestSurprise * std::sqrt(variance);
  const double surprise = std::clamp(std::log(seconds / expected), -limit, limit);
  for (size_t i = 0; i < 2; ++i) {
    logs_[i] += spread[i] / variance * surprise;
    for (size_t j = 0; j < 2; ++j) covariance_[i][j] -= spread[i] * spread[j] / variance;
  }
  tabulate();
}

void PassCosts::tabulate() {
  for (int rows = 1; rows <= kMaxRows; ++rows) seconds_[rows] = predict(rows, expert_bytes(rows)).seconds;
}

}  // namespace coppice
