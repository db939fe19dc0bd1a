#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/drafter_spec.h"
#include "model/embedder_spec.h"
#include "model/tower_spec.h"

// A field that a file lacks takes its default, so new fields leave older files readable. One that changes
// the result also needs a name in model_info.cpp's kFeatures, so that older readers refuse the files that use it.
namespace coppice {

// An enumeration is stored as these names, which are in its order.
#define COPPICE_STORED_BY_NAME(Enum, what, ...)                                                                \
  constexpr std::array k##Enum##Names = {__VA_ARGS__};                                                         \
  void to_json(nlohmann::json& json, Enum value) { json = k##Enum##Names.at(static_cast<size_t>(value)); }     \
  void from_json(const nlohmann::json& json, std::type_identity_t<Enum>& value) {                              \
    const auto* name = std::ranges::find_if(k##Enum##Names, [&](const char* known) { return json == known; }); \
    if (name == k##Enum##Names.end()) fail(ErrorKind::kUnsupported, "unknown " what " {:.40}", json.dump());   \
    value = static_cast<Enum>(name - k##Enum##Names.begin());                                                  \
  }

COPPICE_STORED_BY_NAME(Activation, "activation", "silu", "gelu", "clamped_swiglu")
COPPICE_STORED_BY_NAME(Curve, "activation", "none", "gelu", "exact_gelu")
COPPICE_STORED_BY_NAME(NormKind, "norm", "rms", "layer", "layer_in_place")
COPPICE_STORED_BY_NAME(Sizing, "sizing", "fill", "round", "tiles")
COPPICE_STORED_BY_NAME(Resampling, "resampling", "bilinear", "bicubic", "lanczos")
COPPICE_STORED_BY_NAME(PatchPositions, "positions", "grid", "axes", "paired_axes")
COPPICE_STORED_BY_NAME(Pooling, "pooling", "mean", "first", "last")
COPPICE_STORED_BY_NAME(Scoring, "scoring", "none", "classifier", "pooler", "two_rows", "yes_or_no")

#undef COPPICE_STORED_BY_NAME

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AttentionSpec, heads, kv_heads, head_dim, scale, rope, window, bias,
                                                out_bias, head_norms, value_norm, key_is_value, gated, both_ways,
                                                query_growth, growth_period, kv_layer, sinks, cross)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DeltaNetShape, key_heads, value_heads, key_dim, value_dim, tiled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DeltaNetSpec, shape, taps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ConvolutionSpec, taps, bias)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DenseSpec, width, bias, has_share, curve)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RoutedSpec, experts, active, width, logit_scale, sigmoid,
                                                selection_bias, renormalize, scale, expert_scales, bias)

void to_json(nlohmann::json& json, const MixerSpec& mixer) {
  constexpr std::array kKinds = {"attention", "delta_net", "convolution"};
  std::visit([&](const auto& spec) { json[kKinds.at(mixer.index())] = spec; }, mixer);
}

void from_json(const nlohmann::json& json, MixerSpec& mixer) {
  if (json.contains("attention")) {
    mixer = json["attention"].get<AttentionSpec>();
  } else if (json.contains("delta_net")) {
    mixer = json["delta_net"].get<DeltaNetSpec>();
  } else if (json.contains("convolution")) {
    mixer = json["convolution"].get<ConvolutionSpec>();
  } else {
    fail(ErrorKind::kUnsupported, "unknown mixer {:.40}", json.dump());
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LayerSpec, mixer, dense, routed, post_norms, branch_norms, scaled,
                                                clipped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LongRopeSpec, context, frequencies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ModelSpec, vocab, width, context, norm_epsilon, tied_head, activation,
                                                embedding_scale, block_scale, logit_scale, logit_cap, ropes, layers,
                                                rope_scales, long_rope, layer_embedding, norms, is_encoder, token_types)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WeaverSpec, stack, pool, depth, learned_positions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AssistantSpec, target_width, clusters, active_clusters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DrafterSpec, stack, block, mask_token, target_layers)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PictureMarks, placeholder, before, filler, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TowerSpec, sizing, resampling, patch, merge, fewest_tokens, most_tokens,
                                                tile, longest_side, mean, deviation, channels_first, frames,
                                                patch_matrices, patch_bias, patch_norms, positions, position_count,
                                                axes, pools, standardizes, has_hidden_rows, out_width, marks, both_ways,
                                                text_sections)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EmbedderSpec, pooling, scoring, prompts, default_prompt, frame,
                                                instruction)

namespace {

template <class Spec>
Spec read_spec(const Json& json, std::string_view origin) {
  Spec spec;
  try {
    nlohmann::json(json).get_to(spec);
    if constexpr (std::is_same_v<Spec, DrafterSpec>) {
      spec.tapped = json.value("taps", std::vector<int>());
      if (json.contains("weaver")) nlohmann::json(json["weaver"]).get_to(spec.weaver.emplace());
      if (json.contains("assistant")) nlohmann::json(json["assistant"]).get_to(spec.assistant.emplace());
    }
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::kCorrupt, "{}: the model's description is damaged: {}", origin, error.what());
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", origin, error.what());
  }
  if constexpr (requires { check_spec(spec, origin); }) check_spec(spec, origin);
  return spec;
}

}  // namespace

Json spec_to_json(const ModelSpec& spec) { return nlohmann::json(spec); }

Json spec_to_json(const DrafterSpec& spec) {
  nlohmann::json json(spec);
  json["taps"] = spec.tapped;
  if (spec.weaver) json["weaver"] = *spec.weaver;
  if (spec.assistant) json["assistant"] = *spec.assistant;
  return json;
}

Json spec_to_json(const TowerSpec& spec) { return nlohmann::json(spec); }
Json spec_to_json(const EmbedderSpec& spec) { return nlohmann::json(spec); }

TowerSpec tower_spec_from_json(const Json& json, const ModelSpec& stack, std::string_view origin) {
  auto spec = read_spec<TowerSpec>(json, origin);
  check_spec(spec, stack, origin);
  return spec;
}

EmbedderSpec embedder_spec_from_json(const Json& json, std::string_view origin) {
  auto spec = read_spec<EmbedderSpec>(json, origin);
  if (spec.frame.empty() || spec.frame.size() == 4) return spec;
  fail(ErrorKind::kCorrupt, "{}: a reranker's frame must have four parts", origin);
}

ModelSpec spec_from_json(const Json& json, std::string_view origin) { return read_spec<ModelSpec>(json, origin); }

DrafterSpec drafter_spec_from_json(const Json& json, std::string_view origin) {
  return read_spec<DrafterSpec>(json, origin);
}

}  // namespace coppice
