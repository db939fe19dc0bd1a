#pragma once

#include <array>
#include <cstdint>

namespace coppice {

// How long a model's pass takes for each number of rows, learnt from the passes it runs. A change in the whole
// machine's speed moves every size at once; what is left over bends the curve near the size that was measured.
class PassCosts {
 public:
  static constexpr int kMaxRows = 32;

  explicit PassCosts(uint64_t weight_bytes);

  double seconds(int rows) const;  // Never falls as rows are added.
  void observe(int rows, double seconds);

 private:
  void tabulate();

  double log_scale_;
  int observations_ = 0;
  std::array<double, kMaxRows + 1> log_shape_{};
  std::array<double, kMaxRows + 1> evidence_{};
  std::array<double, kMaxRows + 1> seconds_{};
};

}  // namespace coppice
