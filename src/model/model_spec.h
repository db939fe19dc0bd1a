#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "backend/shapes.h"
#include "base/json.h"
#include "model/layer_range.h"

namespace coppice {

constexpr int kMaxVocab = 1 << 22;
constexpr int kMaxWidth = 1 << 18;
constexpr int kMaxContext = 1 << 24;
constexpr int kMaxLayers = 1024;
constexpr int kMaxHeadDim = 1024;
constexpr int kMaxTaps = 16;
constexpr int kMaxTokenTypes = 16;
constexpr int kMaxExperts = 1024;
constexpr int kMaxActiveExperts = 32;
constexpr int kMaxExpertsInAll = 1 << 16;

// Attention with grouped heads and split-half RoPE.
struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 0;
  int rope = 0;       // Index into ModelSpec::ropes.
  int window = 0;     // The tokens that a token sees, itself included. 0: all.
  bool bias = false;  // On the query, key and value.
  bool out_bias = false;
  bool head_norms = false;    // Each query and key head is RMS-normalised, with weights.
  bool value_norm = false;    // Each value head is, without.
  bool key_is_value = false;  // The values are the keys as projected.
  bool gated = false;         // Each query head is followed by a gate, whose sigmoid multiplies the head's result.
  bool both_ways = false;     // Each row of a tree or prompt sees all of it. For drafters and encoders.
  // If set, the query at position p is multiplied by 1 + query_growth * ln(1 + floor(p / growth_period)).
  float query_growth = 0;
  int growth_period = 0;
  int kv_layer = -1;   // If set, it has no keys or values of its own, and attends to that earlier layer's.
  bool sinks = false;  // Each head's softmax has one more score, a learned one, which weighs no value.
  bool cross = false;  // It only reads the keys and values of another model's text. For drafters alone.

  bool has_own_kv() const { return kv_layer < 0 && !cross; }
  bool operator==(const AttentionSpec&) const = default;
};

// A causal convolution of the queries, keys and values, then the gated delta rule.
struct DeltaNetSpec {
  DeltaNetShape shape;
  int taps = 0;

  int channels() const { return 2 * shape.key_heads * shape.key_dim + value_width(); }
  int value_width() const { return shape.value_heads * shape.value_dim; }
  bool operator==(const DeltaNetSpec&) const = default;
};

// out(c * convolve(b * x)), where b, c and x are the thirds of one projection.
struct ConvolutionSpec {
  int taps = 0;
  bool bias = false;

  bool operator==(const ConvolutionSpec&) const = default;
};

using MixerSpec = std::variant<AttentionSpec, DeltaNetSpec, ConvolutionSpec>;

// down(activation(gate x) * up x)
struct DenseSpec {
  int width = 0;  // 0: the layer has no dense branch.
  bool bias = false;
  bool has_share = false;      // The result is multiplied by the sigmoid of one more projection of x.
  Curve curve = Curve::kNone;  // If set, there is no gate: the block is down(curve(up x)).

  bool operator==(const DenseSpec&) const = default;
};

// The weighted sum of a few of many blocks like the dense one.
struct RoutedSpec {
  int experts = 0;  // 0: the layer has no routed branch.
  int active = 0;
  int width = 0;
  float logit_scale = 1;
  bool sigmoid = false;         // Scores are sigmoids of the router's logits, rather than their softmax.
  bool selection_bias = false;  // Added to the scores to choose experts, but not to weigh them.
  bool renormalize = true;      // The chosen scores are divided by their sum,
  float scale = 1;              // then multiplied by this,
  bool expert_scales = false;   // and by a number for each expert.
  bool bias = false;            // On the router, and on each matrix of each expert.

  bool operator==(const RoutedSpec&) const = default;
};

// Sees the routes of a layer's decoded rows, and may change their experts, keeping each row's in ascending order.
using RouteOverride = std::function<void(int layer, std::span<Route> routes)>;

struct LayerSpec {
  MixerSpec mixer;
  DenseSpec dense;
  RoutedSpec routed;
  bool post_norms = false;    // The mixer's result, and the branches' sum, are normalised before they are added.
  bool branch_norms = false;  // The router and each branch have a norm of their own before, and each branch after.
  bool scaled = false;        // The layer ends by multiplying the residual by a number.
  bool clipped = false;       // Each matrix's input and output are clamped to ranges of its own.

  bool operator==(const LayerSpec&) const = default;
};

// LongRoPE: what replaces a model's context and its first RoPE, to reach a longer text.
struct LongRopeSpec {
  int context = 0;  // 0: the model has none.
  std::vector<float> frequencies;

  bool operator==(const LongRopeSpec&) const = default;
};

// Of the norms before each block, and after the last.
enum class NormKind : uint8_t {
  kRms,
  kLayer,         // LayerNorm, with a bias.
  kLayerInPlace,  // The same, but its result replaces the residual, as in BERT.
};

// All that the engine knows of a model's structure. Families fill it in; nothing else knows their names.
struct ModelSpec {
  int vocab = 0;
  int width = 0;
  int context = 0;  // The longest text it was trained for.
  float norm_epsilon = 0;
  bool tied_head = false;
  Activation activation = Activation::kSilu;
  float embedding_scale = 1;
  float block_scale = 1;  // Multiplies what each block adds to the residual.
  float logit_scale = 1;
  float logit_cap = 0;                    // If set, a logit x becomes cap * tanh(x / cap).
  std::vector<std::vector<float>> ropes;  // Radians per position, for each rotated pair of a head.
  std::vector<LayerSpec> layers;
  std::vector<float> rope_scales{};  // Multiply each RoPE's cosines and sines. Those past the last are 1.
  LongRopeSpec long_rope{};
  int layer_embedding = 0;  // If set, each layer has an embedding of this size for each token.
  NormKind norms = NormKind::kRms;
  bool is_encoder = false;  // It reads a whole input in one pass, and keeps nothing of it. So its layers share one KV.
  int token_types = 0;      // If set, embeddings of a token's position and of its type are added to its own.

  float rope_scale(size_t rope) const { return rope < rope_scales.size() ? rope_scales[rope] : 1; }
  // Changes to the long RoPE if the user asks for a window that only it can give. It alters every position, so the
  // choice is never left to the memory at hand.
  void reach_window(int tokens);
  bool has_experts() const;
  bool shares_kv_of(int layer) const;  // Whether a later layer attends to this one's keys and values.
  // Whether a layer needs more than the residual and its own state.
  bool has_linked_layers() const;
  bool has_cross_attention() const;
  LayerRange all_layers() const { return {0, static_cast<int>(layers.size())}; }
  bool can_rewind() const;  // Whether a sequence of any length can be truncated to any other.
  bool operator==(const ModelSpec&) const = default;
};

// Throws kCorrupt, naming `origin`, for impossible sizes.
void check_spec(const ModelSpec& spec, std::string_view origin);

Json spec_to_json(const ModelSpec& spec);
ModelSpec spec_from_json(const Json& json, std::string_view origin);

}  // namespace coppice
