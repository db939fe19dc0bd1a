#include "model/families/common.h"
#include "model/families/families.h"
#include "model/families/rope.h"

// Qwen3.5, 3.6 and 3.8, dense and with experts: mostly Gated DeltaNet, with gated attention in every fourth layer.
namespace coppice {
namespace {

DeltaNetSpec read_delta_net(const Config& config) {
  config.choice("output_gate_type", {"swish", "silu"});
  return {{config.count("linear_num_key_heads", kMaxWidth), config.count("linear_num_value_heads", kMaxWidth),
           config.count("linear_key_head_dim", kMaxHeadDim), config.count("linear_value_head_dim", kMaxHeadDim)},
          config.count("linear_conv_kernel_dim", kMaxTaps)};
}

NameRules qwen3_5_names() {
  return {
      {"norm", "model.norm.weight", Transform::kAddOne},
      {"mixer.norm", "input_layernorm.weight", Transform::kAddOne},
      {"mixer.query_norm", "self_attn.q_norm.weight", Transform::kAddOne},
      {"mixer.key_norm", "self_attn.k_norm.weight", Transform::kAddOne},
      {"delta.qkv", "linear_attn.in_proj_qkv.weight"},
      {"delta.gate", "linear_attn.in_proj_z.weight"},
      {"delta.alpha", "linear_attn.in_proj_a.weight"},
      {"delta.beta", "linear_attn.in_proj_b.weight"},
      {"delta.taps", "linear_attn.conv1d.weight"},
      {"delta.decay", "linear_attn.A_log", Transform::kNegativeExp},
      {"delta.alpha_bias", "linear_attn.dt_bias"},
      {"delta.head_norm", "linear_attn.norm.weight"},
      {"delta.out", "linear_attn.out_proj.weight"},
      {"ffn.norm", "post_attention_layernorm.weight", Transform::kAddOne},
      {"ffn.gate", "mlp.gate_proj.weight"},
      {"ffn.up", "mlp.up_proj.weight"},
      {"ffn.down", "mlp.down_proj.weight"},
      {"ffn.gate", "mlp.shared_expert.gate_proj.weight"},
      {"ffn.up", "mlp.shared_expert.up_proj.weight"},
      {"ffn.down", "mlp.shared_expert.down_proj.weight"},
      {"ffn.share", "mlp.shared_expert_gate.weight"},
  };
}

// The converter has already added the ones and negated the exponentials.
NameRules qwen3_5_gguf_names() {
  return {
      {"delta.qkv", "attn_qkv.weight"},
      {"delta.gate", "attn_gate.weight"},
      {"delta.qkv", "attn_qkv_gate.weight"},
      {"delta.gate", "attn_qkv_gate.weight"},
      {"delta.beta", "ssm_beta.weight"},
      {"delta.alpha", "ssm_alpha.weight"},
      {"delta.beta", "ssm_beta_alpha.weight"},
      {"delta.alpha", "ssm_beta_alpha.weight"},
      {"delta.taps", "ssm_conv1d.weight"},
      {"delta.decay", "ssm_a"},
      {"delta.alpha_bias", "ssm_dt.bias"},
      {"delta.alpha_bias", "ssm_dt"},
      {"delta.head_norm", "ssm_norm.weight"},
      {"delta.out", "ssm_out.weight"},
      {"ffn.norm", "post_attention_norm.weight"},
      {"ffn.gate", "ffn_gate.weight"},
      {"ffn.up", "ffn_up.weight"},
      {"ffn.down", "ffn_down.weight"},
      {"ffn.gate", "ffn_gate_shexp.weight"},
      {"ffn.up", "ffn_up_shexp.weight"},
      {"ffn.down", "ffn_down_shexp.weight"},
      {"ffn.share", "ffn_gate_inp_shexp.weight"},
  };
}

// With one layer, of attention.
ModelSpec read_attention_stack(const Config& config, const Config& text) {
  ModelSpec spec = read_model_sizes(text);
  AttentionSpec attention = read_attention(text);
  attention.head_norms = true;
  attention.gated = text.flag("attn_output_gate", true);
  add_rope(text, attention.head_dim, spec, {.share = 0.25, .may_be_partial = true});

  LayerSpec layer{attention, {}, {}};
  if (config.text("model_type").starts_with("qwen3_5_moe")) {
    layer.dense = {.width = text.count("shared_expert_intermediate_size", kMaxWidth), .has_share = true};
    layer.routed = read_routed(text, "moe_intermediate_size");
  } else {
    layer.dense.width = text.count("intermediate_size", kMaxWidth);
  }
  spec.layers = {layer};
  return spec;
}

// The MTP head is one more attention layer. Its other tensors have the `own` names, and a norm that replaces the
// model's.
FamilyDrafter mtp_head(const Config& config, NameRules names, const NameRules& own, const NameScheme& scheme) {
  const DrafterSpec spec{read_attention_stack(config, config.object("text_config").value_or(config))};
  check_spec(spec, config.origin());
  std::erase_if(names, [](const NameRule& rule) { return rule.kind == "norm"; });
  names.insert(names.end(), own.begin(), own.end());
  return {spec, locate_tensors(spec.stack, tensors_of(spec), names, scheme)};
}

FamilyDrafter safetensors_mtp_head(const Config& config) {
  return mtp_head(config, qwen3_5_names(),
                  {{"token_norm", "pre_fc_norm_embedding.weight", Transform::kAddOne},
                   {"feature_norm", "pre_fc_norm_hidden.weight", Transform::kAddOne},
                   {"in", "fc.weight"},
                   {"norm", "norm.weight", Transform::kAddOne}},
                  {"mtp.layers.", safetensors_names().usual, "mtp."});
}

}  // namespace

TextConventions qwen3_5_conventions() {
  return {.plain = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .presence_penalty = 1.5F},
          .thinking = {.temperature = 1, .top_k = 20, .top_p = 0.95F, .presence_penalty = 1.5F},
          .stop_tokens = {"<|im_end|>", "<|endoftext|>"}};
}

FamilyModel describe_qwen3_5_mtp(const Config& config) { return {.spec = {}, .drafter = safetensors_mtp_head(config)}; }

FamilyModel describe_qwen3_5(const Config& config) {
  const Config text = config.object("text_config").value_or(config);
  ModelSpec spec = read_attention_stack(config, text);
  spec.tied_head = config.flag("tie_word_embeddings", spec.tied_head);
  const LayerSpec attending = std::exchange(spec.layers, {}).front();
  const int interval = text.count("full_attention_interval", kMaxLayers, 4);
  const auto usual = [&](int i) { return (i + 1) % interval == 0; };
  for (const int full : read_layer_kinds(text, {"linear_attention", "full_attention"}, usual)) {
    spec.layers.push_back(attending);
    if (full == 0) spec.layers.back().mixer = read_delta_net(text);
  }
  FamilyModel model{
      spec, qwen3_5_names(), {"model.visual.", "visual.", "vision_tower.", "mtp."}, qwen3_5_conventions()};
  if (text.index("mtp_num_hidden_layers", kMaxLayers, 0) > 0) model.drafter = safetensors_mtp_head(config);
  return model;
}

FamilyModel describe_qwen3_5_gguf(GgufConfig& gguf) {
  const int value_heads = gguf.count("ssm.time_step_rank", kMaxWidth);
  gguf["linear_num_value_heads"] = value_heads;
  gguf["linear_value_head_dim"] = gguf.count("ssm.inner_size", kMaxWidth) / value_heads;
  gguf.copy("ssm.group_count", "linear_num_key_heads");
  gguf.copy("ssm.state_size", "linear_key_head_dim");
  gguf.copy("ssm.conv_kernel", "linear_conv_kernel_dim");
  gguf.expect("expert_weights_norm", true);
  if (gguf["partial_rotary_factor"].is_null()) gguf["partial_rotary_factor"] = 1;
  // The tensors show which layers are which.
  gguf.take("full_attention_interval");
  gguf.take("attention.recurrent_layers");
  gguf.set_layer_types("ssm_conv1d.weight", "linear_attention", "full_attention");
  FamilyModel model = describe_qwen3_5(gguf.config());
  model.names = qwen3_5_gguf_names();
  if (!gguf.draft_layers().empty()) {
    model.drafter = mtp_head(gguf.config(), model.names,
                             {{"token_norm", "nextn.enorm.weight"},
                              {"feature_norm", "nextn.hnorm.weight"},
                              {"in", "nextn.eh_proj.weight"},
                              {"norm", "nextn.shared_head_norm.weight"}},
                             {"blk.", gguf_names().usual, gguf.draft_layers().front(), gguf.layers()});
  }
  const bool reordered = gguf.take("ssm.v_head_reordered") != false;
  for (LayerSpec& layer : model.spec.layers) {
    if (auto* delta_net = std::get_if<DeltaNetSpec>(&layer.mixer)) delta_net->shape.tiled = reordered;
  }
  return model;
}

}  // namespace coppice
