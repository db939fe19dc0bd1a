#pragma once

#include <array>
#include <cstdint>

#include "model/model.h"

namespace coppice {

// How long a model's pass takes for each number of rows, learnt from the passes it runs. A pass takes about the longer
// of a fixed time, to read the weights and KV, and a time per row, for the arithmetic. A Kalman filter tracks the
// logarithms of the two. A prompt measures the second for free, so no pass is ever run just to explore.
// In a mixture of experts the reading grows too: the experts of n rows are taken as those of one times a power of n.
class PassCosts {
 public:
  static constexpr int kMaxRows = 32;

  explicit PassCosts(const WeightTraffic& traffic);

  double seconds(int rows) const {
    return rows <= kMaxRows ? seconds_[rows] : predict(rows, expert_bytes(rows)).seconds;
  }
  // Without `used_bytes`, the pass is taken to have used as many experts as expected.
  void observe(int rows, double seconds, uint64_t used_bytes = 0);

 private:
  using Pair = std::array<double, 2>;  // Reading, then arithmetic.
  struct Prediction {
    double seconds;
    Pair shares;  // How far each part decides it; they add up to 1.
  };

  double expert_bytes(int rows) const;
  Prediction predict(int rows, double expert_bytes) const;
  void add_doubt(double shared, double separate);
  void tabulate();

  WeightTraffic traffic_;
  double expert_power_;
  Pair logs_;
  std::array<Pair, 2> covariance_{};
  std::array<double, kMaxRows + 1> seconds_{};
};

}  // namespace coppice
