#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"

// gpt-oss: sliding and full layers in turn, attention sinks, and experts with biases and a clamped SwiGLU.
namespace coppice {
namespace {

const Json& gpt_oss_defaults() {
  static const Json kDefaults = {
      {"head_dim", 64},
      {"num_key_value_heads", 8},
      {"attention_bias", true},
      {"sliding_window", 128},
      {"rms_norm_eps", 1e-5},
      {"max_position_embeddings", 131072},
      {"rope_parameters",
       {{"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}}}};
  return kDefaults;
}

void require_swiglu_constant(const Config& config, const char* key, float value) {
  if (static_cast<float>(config.positive(key, value)) == value) return;
  fail(ErrorKind::kUnsupported, "{}: \"{}\" is supported only as {}", config.origin(), key, value);
}

NameRules gpt_oss_names() {
  const auto expert = [](std::string_view kind, std::string_view source, SourceOrder order) {
    return NameRule{.kind = kind, .source = source, .order = order};
  };
  return {
      {"mixer.sinks", "self_attn.sinks"},
      {"ffn.router", "mlp.router.weight"},
      // As floats. The biases have these names in MXFP4 checkpoints too.
      expert("ffn.experts.gate", "mlp.experts.gate_up_proj", {SourceOrder::kEven, true}),
      expert("ffn.experts.up", "mlp.experts.gate_up_proj", {SourceOrder::kOdd, true}),
      expert("ffn.experts.down", "mlp.experts.down_proj", {SourceOrder::kAll, true}),
      // As MXFP4.
      expert("ffn.experts.gate", "mlp.experts.gate_up_proj_blocks", {SourceOrder::kEven}),
      expert("ffn.experts.up", "mlp.experts.gate_up_proj_blocks", {SourceOrder::kOdd}),
      {"ffn.experts.down", "mlp.experts.down_proj_blocks"},
      // As MLX saves them.
      {"ffn.experts.gate", "mlp.experts.gate_proj.weight"},
      {"ffn.experts.up", "mlp.experts.up_proj.weight"},
      {"ffn.experts.down", "mlp.experts.down_proj.weight"},
  };
}

}  // namespace

FamilyModel describe_gpt_oss(const Config& config) {
  const Config text = config.with_defaults(gpt_oss_defaults());
  require_swiglu_constant(text, "swiglu_alpha", kSwigluGain);
  require_swiglu_constant(text, "swiglu_limit", kSwigluLimit);
  ModelSpec spec = read_model_sizes(text);
  spec.activation = Activation::kClampedSwiglu;
  AttentionSpec attention = read_attention(text);
  attention.sinks = true;
  add_rope(text, attention.head_dim, spec, {.base = 150000});
  RoutedSpec routed = read_routed(text, "intermediate_size");
  routed.bias = true;
  for (const int full : read_layer_kinds(text, {"sliding_attention", "full_attention"}, [](int i) { return i % 2; })) {
    attention.window = full != 0 ? 0 : text.count("sliding_window", kMaxContext);
    spec.layers.push_back({attention, {}, routed});
  }
  const SamplingOptions sampling = {.temperature = 1, .top_p = 1};
  return {spec, gpt_oss_names(), {}, {sampling, sampling, {"<|return|>", "<|call|>", "<|endoftext|>"}}};
}

FamilyModel describe_gpt_oss_gguf(GgufConfig& gguf) {
  gguf.copy("expert_feed_forward_length", "intermediate_size");
  gguf.copy("attention.sliding_window", "sliding_window");
  Json& scaling = gguf["rope_scaling"];
  if (scaling.is_null()) scaling["rope_type"] = "default";
  // Older converters did not record that the model was trained without truncation.
  if (scaling["truncate"].is_null()) scaling["truncate"] = false;
  FamilyModel model = describe_gpt_oss(gguf.config());
  model.names = {{"mixer.sinks", "attn_sinks.weight"}, {"ffn.norm", "post_attention_norm.weight"}};
  return model;
}

}  // namespace coppice
