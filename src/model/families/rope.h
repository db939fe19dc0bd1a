#pragma once

#include "model/families/config.h"
#include "model/model_spec.h"

namespace coppice {

struct RopeDefaults {
  double base = 10000;
  double share = 1;             // Of a head that turns.
  bool may_be_partial = false;  // Whether the family can turn just the first part of a head.
};

// Gives the model the RoPE that `rope_theta` with `rope_scaling`, or `rope_parameters`, describe, unless it has that
// one already, and returns its index. YaRN and LongRoPE also adjust the model's context, which must have been read.
// Plain, linear, proportional and Llama 3 scaling are the other known kinds; any other is refused by name.
int add_rope(const Config& config, int head_dim, ModelSpec& spec, const RopeDefaults& defaults = {});
// The same for layers without RoPE: one that turns nothing.
int add_still_rope(int head_dim, ModelSpec& spec);

// The object that holds the RoPE's settings.
Config rope_settings(const Config& config);

}  // namespace coppice
