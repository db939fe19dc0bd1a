#pragma once

#include <string_view>
#include <vector>

#include "model/family.h"

namespace coppice {

// Where checkpoints keep one kind of tensor. Several rules for a kind are alternatives.
struct NameRule {
  std::string_view kind;  // As TensorSpec has it. The bias of X.weight is X.bias, and needs no rule.
  // After "model.layers.N." for a layer's tensor. "#" is the expert's number; without it, experts are stacked.
  std::string_view source;
  Transform transform = Transform::kNone;
  int part = 0;  // Which of `parts` equal runs of rows it is.
  int parts = 1;
};

using NameRules = std::vector<NameRule>;

// A kind that `rules` leaves out has the name that most of transformers' decoders give it.
std::vector<TensorPlan> locate_tensors(const ModelSpec& spec, const NameRules& rules);

}  // namespace coppice
