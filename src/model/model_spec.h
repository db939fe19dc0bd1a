#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

constexpr int kMaxVocab = 1 << 22;
constexpr int kMaxWidth = 1 << 18;
constexpr int kMaxContext = 1 << 24;
constexpr int kMaxLayers = 1024;
constexpr int kMaxHeadDim = 1024;

// Causal attention over the whole text, with grouped heads and split-half RoPE.
struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 0;
  int rope = 0;  // Index into ModelSpec::ropes.
  bool bias = false;

  bool operator==(const AttentionSpec&) const = default;
};

// down(silu(gate x) * up x)
struct FeedForwardSpec {
  int width = 0;
  bool bias = false;

  bool operator==(const FeedForwardSpec&) const = default;
};

struct LayerSpec {
  AttentionSpec attention;
  FeedForwardSpec feed_forward;

  bool operator==(const LayerSpec&) const = default;
};

// All that the engine knows of a model's structure. Families fill it in; nothing else knows their names.
struct ModelSpec {
  int vocab = 0;
  int width = 0;
  int context = 0;  // The longest text it was trained for.
  float norm_epsilon = 0;
  bool tied_head = false;
  std::vector<std::vector<float>> ropes;  // Radians per position, for each rotated pair of a head.
  std::vector<LayerSpec> layers;

  bool operator==(const ModelSpec&) const = default;
};

// Throws kCorrupt, naming `origin`, for impossible sizes.
void check_spec(const ModelSpec& spec, std::string_view origin);

Json spec_to_json(const ModelSpec& spec);
ModelSpec spec_from_json(const Json& json, std::string_view origin);

}  // namespace coppice
