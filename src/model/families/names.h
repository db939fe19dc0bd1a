#pragma once

#include <string_view>
#include <vector>

#include "model/family.h"

namespace coppice {

// Where checkpoints keep one kind of tensor. Several rules for a kind are alternatives. Kinds whose rules
// have the same source are runs of its rows, in the rules' order, unless they alternate.
struct NameRule {
  std::string_view kind;  // As TensorSpec has it. The bias of X.weight is X.bias, that of any other X is X_bias, and
                          // neither needs a rule.
  // After the layer's prefix, for a layer's tensor. "#" is the expert's number; without it, experts are stacked.
  std::string_view source;
  Transform transform = Transform::kNone;
  bool stacks_layers = false;  // The source belongs to no layer, and has each layer's rows in turn.
  SourceOrder order{};
  // If set, a layer has this tensor from the one before it. The first has its own, which belongs to no layer.
  std::string_view source_of_first{};
};

using NameRules = std::vector<NameRule>;

// How a kind of file names tensors.
struct NameScheme {
  std::string_view layers;  // What comes before a layer's number.
  NameRules usual;
  std::string_view others{};  // What comes before any other tensor's name.
  int first_layer = 0;
};

const NameScheme& safetensors_names();  // As transformers and MLX save them.
const NameScheme& gguf_names();

// For the tensors of a spec's layers, and those around them. A kind that `rules` leaves out has the scheme's usual
// name.
std::vector<TensorPlan> locate_tensors(const ModelSpec& spec, std::vector<TensorSpec> tensors, const NameRules& rules,
                                       const NameScheme& scheme);

// Lets each tensor also be found with `to` in place of the first `from` in its name. An empty `from` is at the start.
void allow_spelling(std::vector<TensorPlan>& tensors, std::string_view from, std::string_view to);

}  // namespace coppice
