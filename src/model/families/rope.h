#pragma once

#include <vector>

#include "model/families/config.h"

namespace coppice {

// The frequencies that `rope_theta` with `rope_scaling`, or `rope_parameters`, give a head.
// Plain, linear and Llama 3 scaling are known; any other kind is refused by name.
std::vector<float> rope_frequencies(const Config& config, int head_dim);

}  // namespace coppice
