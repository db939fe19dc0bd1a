#pragma once

#include "decode/pass_costs.h"

namespace coppice {

// The costs of a draft model's passes. A wrong guess or one slow pass must not price it out for good, so its first
// passes count as free, as does one after a long rest.
class DraftCosts {
 public:
  explicit DraftCosts(const WeightTraffic& traffic) : costs_(traffic) {}

  double seconds(int rows) const {
    return passes_ <= kWarmUps || idle_steps_ > kLongestRest ? 0 : costs_.seconds(rows);
  }
  double single_passes(int rows) const { return costs_.seconds(rows) / costs_.seconds(1); }

  void step_began() { idle_steps_ = std::min(idle_steps_, kLongestRest) + 1; }
  void observe(int rows, double seconds) {
    passes_ = std::min(passes_, kWarmUps) + 1;
    idle_steps_ = 0;
    if (passes_ > kWarmUps) costs_.observe(rows, seconds);
  }

 private:
  static constexpr int kWarmUps = 1;  // Passes that are not believed: they allocate, and touch the weights first.
  static constexpr int kLongestRest = 256;

  PassCosts costs_;
  int passes_ = 0;
  int idle_steps_ = 0;
};

}  // namespace coppice
