#pragma once

#include <set>

#include "model/families/lalamo_settings.h"
#include "model/families/names.h"

namespace coppice {

// Builds a ModelSpec from lalamo's descriptions of layers and norms, and says where their tensors are kept.
class LalamoStack {
 public:
  ModelSpec spec;

  // Reads the width, the layers and the last norm. `shared_rope`, if given, serves every layer.
  void read(const LalamoSettings& stack, const LalamoSettings* shared_rope = nullptr);
  // For the tensor of this kind in the layer that is being read, if there is one.
  void read_norm(const LalamoSettings& norm, const char* kind, bool may_have_bias = false);
  int read_rope(const LalamoSettings& rope);

  // The names are lalamo 0.17's.
  std::vector<TensorPlan> locate(std::vector<TensorSpec> tensors, const NameRules& own, std::string_view layers,
                                 std::string_view others) const;

 private:
  LayerSpec read_layer(const LalamoSettings& layer, int hidden, const LalamoSettings* shared_rope);
  AttentionSpec read_attention(const LalamoSettings& mixer);
  DeltaNetSpec read_delta_net(const LalamoSettings& mixer);

  int layer_ = -1;
  std::set<std::pair<int, std::string>> adding_one_;  // Norms, by layer and kind.
};

}  // namespace coppice
