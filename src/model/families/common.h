#pragma once

#include <functional>
#include <initializer_list>

#include "model/families/rope.h"

// The keys that most of transformers' configs share.
namespace coppice {

// All but the layers and RoPE. A config that names another activation than the family's is refused.
ModelSpec read_model_sizes(const Config& config, Activation activation = Activation::kSilu);
// Grouped heads with the usual scale and the model's first RoPE.
AttentionSpec read_attention(const Config& config);
// A layer of that attention and a dense block, repeated.
ModelSpec read_plain_decoder(const Config& config, const AttentionSpec& attention, const RopeDefaults& rope = {});

// For each layer, the index in `kinds` of its entry in "layer_types", or else usual(layer).
std::vector<int> read_layer_kinds(const Config& config, std::initializer_list<std::string_view> kinds,
                                  const std::function<int(int)>& usual);
// Follows "use_sliding_window", "sliding_window" and "layer_types"; without the last, from layer `first` on.
void read_optional_windows(const Config& config, int first, ModelSpec& spec);
// The experts' number and width, and how many a token uses.
RoutedSpec read_routed(const Config& config, const char* width_key);

// How the names start of the vision tower's tensors, in checkpoints that are laid out as LLaVA's.
// Whether the checkpoint ends in a classifier. One with several labels is refused.
bool is_classifier(const Config& config);

// An encoder whose blocks have LayerNorms and biases, no gate, and no RoPE yet. Its context is the longest.
ModelSpec plain_encoder(int width, int heads, int hidden, int layers, double epsilon, Curve curve);
Curve read_gelu(const Config& config, const char* key, const char* fallback);

std::vector<std::string> llava_vision_tensors();

}  // namespace coppice
