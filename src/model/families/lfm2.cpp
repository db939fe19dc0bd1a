#include <algorithm>

#include "model/families/common.h"
#include "model/families/families.h"
#include "model/families/rope.h"

// LFM2 and LFM2.5, dense and with experts: mostly short convolutions, with some attention.
namespace coppice {
namespace {

// The dense models' configs give the width that a block without a gate would have.
int read_lfm2_dense_width(const Config& config) {
  const int stated = config.count(config.has("block_ff_dim") ? "block_ff_dim" : "intermediate_size", kMaxWidth);
  if (!config.flag("block_auto_adjust_ff_dim", true)) return stated;
  const int two_thirds = 2 * stated / 3;
  const double scaled = std::min<double>(two_thirds * config.positive("block_ffn_dim_multiplier", 1), 2 * kMaxWidth);
  return round_up(static_cast<int>(scaled), config.count("block_multiple_of", kMaxWidth, 256));
}

RoutedSpec read_lfm2_routed(const Config& config) {
  RoutedSpec routed = read_routed(config, "moe_intermediate_size");
  routed.sigmoid = true;
  routed.selection_bias = config.flag("use_expert_bias", true);
  routed.renormalize = config.flag("norm_topk_prob", true);
  routed.scale = static_cast<float>(config.positive("routed_scaling_factor", 1));
  return routed;
}

NameRules lfm2_names() {
  return {
      {"norm", "model.embedding_norm.weight"},
      {"mixer.norm", "operator_norm.weight"},
      {"mixer.query_norm", "self_attn.q_layernorm.weight"},
      {"mixer.key_norm", "self_attn.k_layernorm.weight"},
      {"mixer.out", "self_attn.out_proj.weight"},
      {"conv.in", "conv.in_proj.weight"},
      {"conv.taps", "conv.conv.weight"},
      {"conv.out", "conv.out_proj.weight"},
      {"ffn.norm", "ffn_norm.weight"},
      {"ffn.gate", "feed_forward.w1.weight"},
      {"ffn.up", "feed_forward.w3.weight"},
      {"ffn.down", "feed_forward.w2.weight"},
      {"ffn.gate", "feed_forward.gate_proj.weight"},
      {"ffn.up", "feed_forward.up_proj.weight"},
      {"ffn.down", "feed_forward.down_proj.weight"},
      {"ffn.router", "feed_forward.gate.weight"},
      {"ffn.selection_bias", "feed_forward.expert_bias"},
      {"ffn.experts.gate", "feed_forward.experts.#.w1.weight"},
      {"ffn.experts.up", "feed_forward.experts.#.w3.weight"},
      {"ffn.experts.down", "feed_forward.experts.#.w2.weight"},
      {"ffn.experts.gate", "feed_forward.experts.gate_up_proj"},
      {"ffn.experts.up", "feed_forward.experts.gate_up_proj"},
      {"ffn.experts.down", "feed_forward.experts.down_proj"},
      {"ffn.experts.gate", "feed_forward.switch_mlp.gate_proj.weight"},
      {"ffn.experts.up", "feed_forward.switch_mlp.up_proj.weight"},
      {"ffn.experts.down", "feed_forward.switch_mlp.down_proj.weight"},
  };
}

}  // namespace

FamilyModel describe_lfm2(const Config& config) {
  const bool mixture = config.text("model_type") == "lfm2_moe";
  ModelSpec spec = read_model_sizes(config);
  spec.norm_epsilon = static_cast<float>(config.positive("norm_eps", 1e-5));
  spec.tied_head = config.flag("tie_embedding", config.flag("tie_word_embeddings", true));

  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  add_rope(config, attention.head_dim, spec, {.base = 1e6});
  const ConvolutionSpec convolution{config.count("conv_L_cache", kMaxTaps, 3), config.flag("conv_bias", false)};

  const std::vector<int> listed = config.indices("full_attn_idxs");
  const auto usual = [&](int i) { return !config.has("full_attn_idxs") || std::ranges::count(listed, i) > 0; };
  const int dense_layers = mixture ? config.index("num_dense_layers", kMaxLayers, 2) : kMaxLayers;
  for (const int full : read_layer_kinds(config, {"conv", "full_attention"}, usual)) {
    LayerSpec& layer = spec.layers.emplace_back();
    layer.mixer = full != 0 ? MixerSpec(attention) : convolution;
    if (std::ssize(spec.layers) > dense_layers) {
      layer.routed = read_lfm2_routed(config);
    } else {
      layer.dense.width = mixture ? config.count("intermediate_size", kMaxWidth) : read_lfm2_dense_width(config);
    }
  }
  const SamplingOptions sampling = {
      .temperature = mixture ? 0.2F : 0.1F, .top_k = mixture ? 80 : 50, .repetition_penalty = 1.05F};
  return {spec, lfm2_names(), {}, {sampling, sampling, {"<|im_end|>"}}};
}

FamilyModel describe_lfm2_gguf(GgufConfig& gguf) {
  constexpr int kSigmoidScores = 2;
  gguf.expect("expert_gating_func", kSigmoidScores);
  gguf.copy("attention.layer_norm_rms_epsilon", "norm_eps");
  gguf.copy("shortconv.l_cache", "conv_L_cache");
  gguf.copy("leading_dense_block_count", "num_dense_layers");
  gguf.copy("expert_weights_norm", "norm_topk_prob");
  gguf.copy("expert_weights_scale", "routed_scaling_factor");
  gguf["block_auto_adjust_ff_dim"] = false;
  gguf["conv_bias"] = gguf.any_layer_has("shortconv.conv.bias");
  gguf["use_expert_bias"] = gguf.any_layer_has("exp_probs_b.bias");
  gguf.set_layer_types("shortconv.conv.weight", "conv", "full_attention");
  FamilyModel model = describe_lfm2(gguf.config());
  model.names = {
      {"norm", "token_embd_norm.weight"},
      {"conv.in", "shortconv.in_proj.weight"},
      {"conv.taps", "shortconv.conv.weight"},
      {"conv.out", "shortconv.out_proj.weight"},
  };
  return model;
}

}  // namespace coppice
