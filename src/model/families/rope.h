#pragma once

#include <vector>

#include "model/families/config.h"

namespace coppice {

struct RopeDefaults {
  double base = 10000;
  double share = 1;  // Of a head that turns. A family whose default is 1 cannot turn just the first part of a head.
};

// The frequencies that `rope_theta` with `rope_scaling`, or `rope_parameters`, give a head.
// Plain, linear, proportional and Llama 3 scaling are known; any other kind is refused by name.
std::vector<float> rope_frequencies(const Config& config, int head_dim, const RopeDefaults& defaults = {});

}  // namespace coppice
