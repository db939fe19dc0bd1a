#include "model/model_spec.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AttentionSpec, heads, kv_heads, head_dim, scale, rope, bias)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeedForwardSpec, width, bias)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerSpec, attention, feed_forward)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelSpec, vocab, width, context, norm_epsilon, tied_head, ropes, layers)

void check_spec(const ModelSpec& spec, std::string_view origin) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: {}", origin, what);
  };
  const auto within = [&](std::string_view what, int64_t value, int limit) {
    if (value < 1 || value > limit) {
      fail(ErrorKind::kCorrupt, "{}: the {} is {}, but must be from 1 to {}", origin, what, value, limit);
    }
  };
  within("vocabulary size", spec.vocab, kMaxVocab);
  within("hidden size", spec.width, kMaxWidth);
  within("context length", spec.context, kMaxContext);
  within("number of layers", std::ssize(spec.layers), kMaxLayers);
  require(spec.norm_epsilon > 0 && spec.norm_epsilon < 1, "the norm's epsilon must lie between 0 and 1");
  for (const auto& rope : spec.ropes) {
    require(std::ranges::all_of(rope, [](float f) { return std::isfinite(f); }), "a RoPE frequency is not finite");
  }
  for (const auto& [attention, feed_forward] : spec.layers) {
    within("feed-forward size", feed_forward.width, kMaxWidth);
    within("head size", attention.head_dim, kMaxHeadDim);
    within("number of heads", attention.heads, kMaxWidth / attention.head_dim);
    within("number of key-value heads", attention.kv_heads, attention.heads);
    require(attention.heads % attention.kv_heads == 0, "the heads do not divide evenly among the key-value heads");
    require(attention.rope >= 0 && attention.rope < std::ssize(spec.ropes), "a layer names a missing RoPE");
    require(2 * std::ssize(spec.ropes[attention.rope]) <= attention.head_dim, "RoPE is wider than a head");
  }
}

Json spec_to_json(const ModelSpec& spec) { return nlohmann::json(spec); }

ModelSpec spec_from_json(const Json& json, std::string_view origin) {
  ModelSpec spec;
  try {
    nlohmann::json(json).get_to(spec);
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::kCorrupt, "{}: the model's description is damaged: {}", origin, error.what());
  }
  check_spec(spec, origin);
  return spec;
}

}  // namespace coppice
