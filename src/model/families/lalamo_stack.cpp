#include "model/families/lalamo_stack.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/families/rope.h"

namespace coppice {
namespace {

// Later versions put a mixer or an MLP in one object with its norms. This gives the layer as 0.17 writes it.
Json flat_lalamo_layer(const LalamoSettings& layer) {
  Json flat = layer.json();
  for (const std::string name : {"mixer", "mlp"}) {
    if (!layer.has(name.c_str())) continue;
    const LalamoSettings nested = layer.part(name.c_str());
    nested.refuse_all_but({"pre_norm_config", "body_config"});
    flat.erase(name);
    flat[name + "_config"] = nested.part("body_config").json();
    flat["pre_" + name + "_norm_config"] = nested.part("pre_norm_config").json();
  }
  return flat;
}

void require_plain_silu(const LalamoSettings& activation) {
  activation.type({"SiLU"});
  activation.refuse_all_but({"type", "alpha"});
  if (activation.positive("alpha", 1) != 1) activation.refuse("alpha");
}

DenseSpec read_lalamo_mlp(const LalamoSettings& mlp, int width) {
  mlp.type({"DenseMLPConfig"});
  mlp.refuse_all_but({"type", "activation", "has_up_biases", "has_down_biases"});
  require_plain_silu(mlp.part("activation"));
  const bool bias = mlp.flag("has_up_biases", false);
  if (mlp.flag("has_down_biases", false) != bias) mlp.refuse(bias ? "has_up_biases" : "has_down_biases");
  return {width, bias};
}

int read_lalamo_taps(const LalamoSettings& mixer) {
  mixer.part("conv_config").refuse_all_but({});
  return mixer.count("kernel_size", kMaxTaps);
}

// As transformers spells it.
Json lalamo_rope_scaling(const LalamoSettings& rope) {
  const std::string type = rope.type({"UnscaledRoPEConfig", "LlamaRoPEConfig"});
  rope.refuse_all_but({"type", "base", "max_sequence_length", "head_dim", "scaling_factor", "original_context_length",
                       "low_frequency_factor", "high_frequency_factor"});
  Json scaling = {{"rope_type", "default"}, {"rope_theta", rope.positive("base")}};
  if (type == "UnscaledRoPEConfig") return scaling;
  scaling["rope_type"] = "llama3";
  scaling["factor"] = rope.positive("scaling_factor");
  scaling["original_max_position_embeddings"] = rope.positive("original_context_length");
  scaling["low_freq_factor"] = rope.positive("low_frequency_factor");
  scaling["high_freq_factor"] = rope.positive("high_frequency_factor");
  return scaling;
}

const NameRules& lalamo_layer_names() {
  static const NameRules kRules = {
      {"mixer.norm", "pre_mixer_norm.scales"},
      {"mixer.query", "mixer.qkvg_projection.weights"},
      {"mixer.key", "mixer.qkvg_projection.weights"},
      {"mixer.value", "mixer.qkvg_projection.weights"},
      {"mixer.query_norm", "mixer.query_norm.scales"},
      {"mixer.key_norm", "mixer.key_norm.scales"},
      {"mixer.out", "mixer.out_projection.weights"},
      {"delta.qkv", "mixer.in_proj.weights"},
      {"delta.gate", "mixer.in_proj.weights"},
      {"delta.beta", "mixer.in_proj.weights"},
      {"delta.alpha", "mixer.in_proj.weights"},
      {"delta.taps", "mixer.conv.weights"},
      {"delta.decay", "mixer.a_log", Transform::kNegativeExp},
      {"delta.alpha_bias", "mixer.dt_bias"},
      {"delta.head_norm", "mixer.norm.scales"},
      {"delta.out", "mixer.out_proj.weights"},
      {"conv.in", "mixer.in_projection.weights"},
      {"conv.taps", "mixer.conv.weights"},
      {"conv.out", "mixer.out_projection.weights"},
      {"ffn.norm", "pre_mlp_norm.scales"},
      {"ffn.up", "mlp.up_projection.weights"},
      {"ffn.gate", "mlp.up_projection.weights"},
      {"ffn.down", "mlp.down_projection.weights"},
  };
  return kRules;
}

}  // namespace

void LalamoStack::read(const LalamoSettings& stack, const LalamoSettings* shared_rope) {
  spec.width = stack.count("model_dim", kMaxWidth);
  for (const LalamoSettings& layer : stack.parts("layer_configs")) {
    ++layer_;
    const Json flat = flat_lalamo_layer(layer);
    spec.layers.push_back(read_layer({flat, layer.origin()}, stack.count("hidden_dim", kMaxWidth), shared_rope));
  }
  layer_ = -1;
  read_norm(stack.part("output_norm_config"), "norm");
  if (spec.context == 0) spec.context = kMaxContext;  // No layer has a RoPE to set a limit.
}

void LalamoStack::read_norm(const LalamoSettings& norm, const char* kind, bool may_have_bias) {
  norm.refuse_all_but({"epsilon", "scale_offset", "upcast_mode", "has_scale", "has_biases"});
  if (!norm.flag("has_scale", true)) norm.refuse("has_scale");
  if (norm.flag("has_biases", false) && !may_have_bias) norm.refuse("has_biases");
  const double offset = norm.non_negative("scale_offset");
  if (offset != 0 && offset != 1) norm.refuse("scale_offset");
  if (offset == 1) adding_one_.emplace(layer_, kind);
  const auto epsilon = static_cast<float>(norm.positive("epsilon"));
  if (spec.norm_epsilon != 0 && spec.norm_epsilon != epsilon) {
    fail(ErrorKind::kUnsupported, "{}: \"epsilon\" is {}, but all norms must share one, and another has {}",
         norm.origin(), epsilon, spec.norm_epsilon);
  }
  spec.norm_epsilon = epsilon;
}

int LalamoStack::read_rope(const LalamoSettings& rope) {
  const Json scaling = lalamo_rope_scaling(rope);
  spec.context = std::max(spec.context, rope.count("max_sequence_length", kMaxContext));
  return add_rope({scaling, rope.origin()}, rope.count("head_dim", kMaxHeadDim), spec);
}

LayerSpec LalamoStack::read_layer(const LalamoSettings& layer, int hidden, const LalamoSettings* shared_rope) {
  layer.refuse_all_but(
      {"pre_mixer_norm_config", "mixer_config", "pre_mlp_norm_config", "mlp_config", "hidden_dim", "rope_config"});
  read_norm(layer.part("pre_mixer_norm_config"), "mixer.norm");
  read_norm(layer.part("pre_mlp_norm_config"), "ffn.norm");
  const DenseSpec dense = read_lalamo_mlp(layer.part("mlp_config"), layer.count("hidden_dim", kMaxWidth, hidden));
  const LalamoSettings mixer = layer.part("mixer_config");
  const std::string type = mixer.type({"AttentionConfig", "DeltaNetConfig", "ShortConvConfig"});
  if (type == "DeltaNetConfig") return {read_delta_net(mixer), dense, {}};
  if (type == "ShortConvConfig") {
    mixer.refuse_all_but({"type", "conv_config", "kernel_size"});
    return {ConvolutionSpec{read_lalamo_taps(mixer)}, dense, {}};
  }
  AttentionSpec attention = read_attention(mixer);
  if (shared_rope != nullptr) {
    attention.rope = read_rope(*shared_rope);
  } else {
    if (attention.both_ways) mixer.refuse("is_causal");
    attention.rope =
        layer.has("rope_config") ? read_rope(layer.part("rope_config")) : add_still_rope(attention.head_dim, spec);
  }
  return {attention, dense, {}};
}

AttentionSpec LalamoStack::read_attention(const LalamoSettings& mixer) {
  if (mixer.has("qkv_projection_config")) {
    fail(ErrorKind::kUnsupported, "{}: it has \"qkv_projection_config\", so it is from a lalamo older than 0.16",
         mixer.origin());
  }
  mixer.refuse_all_but({"type", "query_norm_config", "key_norm_config", "num_heads", "num_groups", "head_dim",
                        "is_causal", "scale", "sliding_window_size", "has_qkvg_biases", "has_out_biases", "has_gate"});
  AttentionSpec attention;
  attention.heads = mixer.count("num_heads", kMaxWidth);
  attention.kv_heads = mixer.count("num_groups", attention.heads);
  attention.head_dim = mixer.count("head_dim", kMaxHeadDim);
  attention.scale = static_cast<float>(mixer.positive("scale", 1 / std::sqrt(attention.head_dim)));
  attention.window = mixer.count("sliding_window_size", kMaxContext, 0);
  attention.both_ways = !mixer.flag("is_causal", true);
  if (attention.both_ways) attention.window = 0;  // As in any other DFlash.
  attention.bias = mixer.flag("has_qkvg_biases", false);
  attention.out_bias = mixer.flag("has_out_biases", false);
  attention.gated = mixer.flag("has_gate", false);
  attention.head_norms = mixer.has("query_norm_config") || mixer.has("key_norm_config");
  if (attention.head_norms) {
    read_norm(mixer.part("query_norm_config"), "mixer.query_norm");
    read_norm(mixer.part("key_norm_config"), "mixer.key_norm");
  }
  return attention;
}

DeltaNetSpec LalamoStack::read_delta_net(const LalamoSettings& mixer) {
  mixer.refuse_all_but({"type", "conv_config", "norm_config", "num_heads", "num_groups", "head_dim", "value_head_dim",
                        "kernel_size", "output_gate"});
  if (mixer.has("output_gate")) require_plain_silu(mixer.part("output_gate"));
  read_norm(mixer.part("norm_config"), "delta.head_norm");
  return {{mixer.count("num_groups", kMaxWidth), mixer.count("num_heads", kMaxWidth),
           mixer.count("head_dim", kMaxHeadDim), mixer.count("value_head_dim", kMaxHeadDim)},
          read_lalamo_taps(mixer)};
}

std::vector<TensorPlan> LalamoStack::locate(std::vector<TensorSpec> tensors, const NameRules& own,
                                            std::string_view layers, std::string_view others) const {
  std::vector<TensorPlan> plans = locate_tensors(spec, std::move(tensors), own, {layers, lalamo_layer_names(), others});
  for (TensorPlan& plan : plans) {
    if (adding_one_.contains({plan.layer, plan.kind})) plan.transform = Transform::kAddOne;
    if (!plan.kind.ends_with(".bias")) continue;
    std::string& name = plan.sources.front().tensor;
    name.replace(name.rfind('.'), std::string::npos, ".biases");
  }
  return plans;
}

}  // namespace coppice
