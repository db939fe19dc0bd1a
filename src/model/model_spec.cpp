#include "model/model_spec.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace coppice {
namespace {

int kv_layer_of(const LayerSpec& layer) {
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  return attention == nullptr ? -1 : attention->kv_layer;
}

class SpecChecker {
 public:
  SpecChecker(const ModelSpec& spec, std::string_view origin) : spec_(spec), origin_(origin) {}

  void check_model() const {
    within("vocabulary size", spec_.vocab, kMaxVocab);
    within("hidden size", spec_.width, kMaxWidth);
    within("context length", spec_.context, kMaxContext);
    if (!spec_.is_encoder || !spec_.layers.empty()) within("number of layers", std::ssize(spec_.layers), kMaxLayers);
    check_encoder();
    require(spec_.norm_epsilon > 0 && spec_.norm_epsilon < 1, "the norm's epsilon must lie between 0 and 1");
    finite({spec_.embedding_scale, spec_.block_scale, spec_.logit_scale, spec_.logit_cap}, "a scale");
    for (const auto& rope : spec_.ropes) finite(rope, "a RoPE frequency");
    finite(spec_.rope_scales, "a RoPE's scale");
    if (spec_.long_rope.context != 0) check_long_rope();
    if (spec_.layer_embedding != 0) {
      within("size of a layer's embedding", spec_.layer_embedding,
             std::min(kMaxHeadDim, kMaxWidth / static_cast<int>(spec_.layers.size())));
    }
    for (int layer = 0; layer < std::ssize(spec_.layers); ++layer) check_shared_kv(layer);
    int experts = 0;
    for (const LayerSpec& layer : spec_.layers) {
      std::visit(*this, layer.mixer);
      check_feed_forward(layer);
      experts += layer.routed.experts;
    }
    if (experts > 0) within("number of experts in all layers", experts, kMaxExpertsInAll);
  }

  void operator()(const AttentionSpec& attention) const {
    within("head size", attention.head_dim, kMaxHeadDim);
    within("number of heads", attention.heads, kMaxWidth / attention.head_dim);
    within("number of key-value heads", attention.kv_heads, attention.heads);
    require(attention.heads % attention.kv_heads == 0, "the heads do not divide evenly among the key-value heads");
    require(attention.rope >= 0 && attention.rope < std::ssize(spec_.ropes), "a layer names a missing RoPE");
    require(2 * std::ssize(spec_.ropes[attention.rope]) <= attention.head_dim, "RoPE is wider than a head");
    finite({attention.scale}, "the attention scale");
    require(!attention.both_ways || attention.window == 0, "a layer that sees both ways has a window");
    if (attention.window != 0) within("sliding window", attention.window, kMaxContext);
    if (attention.query_growth == 0) return;
    finite({attention.query_growth}, "the queries' growth");
    within("period of the queries' growth", attention.growth_period, kMaxContext);
    require(!attention.head_norms && !attention.gated, "queries that are normalised or gated cannot grow");
  }

  void operator()(const DeltaNetSpec& delta_net) const {
    const DeltaNetShape& shape = delta_net.shape;
    within("DeltaNet key size", shape.key_dim, kMaxHeadDim);
    within("DeltaNet value size", shape.value_dim, kMaxHeadDim);
    within("number of DeltaNet value heads", shape.value_heads, kMaxWidth / std::max(shape.key_dim, shape.value_dim));
    within("number of DeltaNet key heads", shape.key_heads, shape.value_heads);
    require(shape.value_heads % shape.key_heads == 0, "the value heads do not divide evenly among the key heads");
    within("convolution length", delta_net.taps, kMaxTaps);
  }

  void operator()(const ConvolutionSpec& convolution) const {
    within("convolution length", convolution.taps, kMaxTaps);
  }

 private:
  void check_encoder() const {
    if (spec_.token_types != 0) within("number of token types", spec_.token_types, kMaxTokenTypes);
    require(spec_.is_encoder ? spec_.layer_embedding == 0 : spec_.norms == NormKind::kRms && spec_.token_types == 0,
            "it mixes the parts of an encoder and a decoder");
    for (const LayerSpec& layer : spec_.layers) {
      require(!layer.clipped || (spec_.is_encoder && layer.post_norms && layer.dense.curve == Curve::kNone &&
                                 spec_.activation == Activation::kGelu),
              "a layer of this kind cannot be clipped");
      if (!spec_.is_encoder) continue;
      const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
      require(attention != nullptr && attention->both_ways && attention->has_own_kv() && layer.routed.experts == 0 &&
                  layer == spec_.layers.front(),
              "an encoder's layers must be alike, dense, and see both ways");
    }
  }

  void check_shared_kv(int layer) const {
    const int source = kv_layer_of(spec_.layers[layer]);
    if (source == -1) return;
    require(source >= 0 && source < layer, "a layer shares the keys and values of one that does not come before it");
    AttentionSpec own = std::get<AttentionSpec>(spec_.layers[layer].mixer);
    own.kv_layer = -1;
    require(spec_.layers[source].mixer == MixerSpec(own),
            "layers that share keys and values differ in their attention");
  }

  void check_long_rope() const {
    const LongRopeSpec& rope = spec_.long_rope;
    within("long context length", rope.context, kMaxContext);
    require(spec_.ropes.size() == 1 && spec_.ropes[0].size() == rope.frequencies.size(),
            "LongRoPE must replace the model's only RoPE, pair for pair");
    finite(rope.frequencies, "a RoPE frequency");
  }

  void check_feed_forward(const LayerSpec& layer) const {
    const RoutedSpec& routed = layer.routed;
    if (layer.dense.width != 0 || routed.experts == 0) within("feed-forward size", layer.dense.width, kMaxWidth);
    const bool both = layer.dense.width > 0 && routed.experts > 0;
    require(both || !(layer.branch_norms || layer.dense.has_share), "a layer weighs a branch that it lacks");
    if (routed.experts == 0) return;
    within("number of experts", routed.experts, kMaxExperts);
    within("number of experts per token", routed.active, std::min(routed.experts, kMaxActiveExperts));
    within("expert size", routed.width, kMaxWidth);
    finite({routed.logit_scale, routed.scale}, "a router's scale");
  }

  void require(bool holds, std::string_view what) const {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: {}", origin_, what);
  }

  void within(std::string_view what, int64_t value, int limit) const {
    if (value < 1 || value > limit) {
      fail(ErrorKind::kCorrupt, "{}: the {} is {}, but must be from 1 to {}", origin_, what, value, limit);
    }
  }

  void finite(const std::vector<float>& values, std::string_view what) const {
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail(ErrorKind::kCorrupt, "{}: {} is not finite", origin_, what);
    }
  }

  const ModelSpec& spec_;
  std::string_view origin_;
};

}  // namespace

void ModelSpec::reach_window(int tokens) {
  if (tokens <= context || long_rope.context == 0) return;
  context = long_rope.context;
  ropes.front() = long_rope.frequencies;
}

bool ModelSpec::has_experts() const {
  return std::ranges::any_of(layers, [](const LayerSpec& layer) { return layer.routed.experts > 0; });
}

bool ModelSpec::shares_kv_of(int layer) const { return std::ranges::count(layers, layer, kv_layer_of) > 0; }

bool ModelSpec::has_linked_layers() const {
  return layer_embedding > 0 ||
         std::ranges::any_of(layers, [](const LayerSpec& layer) { return kv_layer_of(layer) >= 0; });
}

bool ModelSpec::has_cross_attention() const {
  return std::ranges::any_of(layers, [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && attention->cross;
  });
}

bool ModelSpec::can_rewind() const {
  return std::ranges::all_of(layers, [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && attention->window == 0;
  });
}

void check_spec(const ModelSpec& spec, std::string_view origin) { SpecChecker(spec, origin).check_model(); }

}  // namespace coppice
