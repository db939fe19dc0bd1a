#pragma once

#include <array>
#include <cstdint>

namespace coppice {

// How long a model's pass takes for each number of rows, learnt from the passes it runs. A pass takes about the longer
// of a fixed time, to read the weights and KV, and a time per row, for the arithmetic. A Kalman filter tracks the
// logarithms of the two. A prompt measures the second for free, so no pass is ever run just to explore.
class PassCosts {
 public:
  static constexpr int kMaxRows = 32;

  explicit PassCosts(uint64_t weight_bytes);

  double seconds(int rows) const { return rows <= kMaxRows ? seconds_[rows] : predict(rows).seconds; }
  void observe(int rows, double seconds);

 private:
  using Pair = std::array<double, 2>;  // Reading, then arithmetic.
  struct Prediction {
    double seconds;
    Pair shares;  // How far each part decides it; they add up to 1.
  };

  Prediction predict(int rows) const;
  void add_doubt(double shared, double separate);
  void tabulate();

  Pair logs_;
  std::array<Pair, 2> covariance_{};
  std::array<double, kMaxRows + 1> seconds_{};
};

}  // namespace coppice
