#pragma once

#include <functional>
#include <initializer_list>

#include "model/families/config.h"
#include "model/model_spec.h"

// The keys that most of transformers' configs share.
namespace coppice {

// All but the layers and RoPE. The activation must be SiLU.
ModelSpec read_model_sizes(const Config& config);
// Grouped heads with the usual scale and the model's first RoPE.
AttentionSpec read_attention(const Config& config);
// A layer of that attention and a dense block, repeated.
ModelSpec read_plain_decoder(const Config& config, const AttentionSpec& attention);

// For each layer, the index in `kinds` of its entry in "layer_types", or else usual(layer).
std::vector<int> read_layer_kinds(const Config& config, std::initializer_list<std::string_view> kinds,
                                  const std::function<int(int)>& usual);
// Follows "use_sliding_window", "sliding_window" and "layer_types"; without the last, from layer `first` on.
void read_optional_windows(const Config& config, int first, ModelSpec& spec);
// The experts' number and width, and how many a token uses.
RoutedSpec read_routed(const Config& config, const char* width_key);

}  // namespace coppice
