#include <charconv>
#include <cmath>

#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"
#include "model/families/rope.h"

// Gemma 4 26B-A4B and 31B: mostly sliding attention, norms on both sides of every block, and in the 26B a dense branch
// beside the experts.
namespace coppice {
namespace {

void refuse_small_gemma_features(const Config& text) {
  for (const char* key : {"hidden_size_per_layer_input", "num_kv_shared_layers"}) {
    if (text.index(key, kMaxWidth, 0) == 0) continue;
    fail(ErrorKind::kUnsupported, "{}: \"{}\" is not supported: the 26B and 31B run, but not the E2B and E4B",
         text.origin(), key);
  }
  text.choice("use_bidirectional_attention", {"vision"});
}

// Newer versions of transformers save the full layers' sizes by layer.
void apply_layer_overrides(const Config& text, int layer, AttentionSpec& attention) {
  const std::optional<Config> by_layer = text.object("per_layer_config");
  if (!by_layer) return;
  for (const std::string& number : by_layer->keys()) {
    int index = -1;
    std::from_chars(number.data(), number.data() + number.size(), index);
    const std::optional<Config> changes = by_layer->object(number.c_str());
    if (index != layer || !changes) continue;
    for (const std::string& key : changes->keys()) {
      if (key == "head_dim" || key == "num_key_value_heads") continue;
      fail(ErrorKind::kUnsupported, "{}: a layer's own \"{:.40}\" is not supported", changes->origin(), key);
    }
    attention.head_dim = changes->count("head_dim", kMaxHeadDim, attention.head_dim);
    attention.kv_heads = changes->count("num_key_value_heads", attention.heads, attention.kv_heads);
  }
}

AttentionSpec read_gemma_attention(const Config& text, int layer, bool full) {
  AttentionSpec attention = read_attention(text);
  attention.scale = 1;
  attention.head_norms = attention.value_norm = true;
  attention.key_is_value = full && text.flag("attention_k_eq_v", false);
  if (!full) attention.window = text.count("sliding_window", kMaxContext, 512);
  if (full && !text.has("per_layer_config")) {
    attention.head_dim = text.count("global_head_dim", kMaxHeadDim, 512);
    if (attention.key_is_value) {
      attention.kv_heads = text.count("num_global_key_value_heads", attention.heads, attention.kv_heads);
    }
  }
  apply_layer_overrides(text, layer, attention);
  return attention;
}

// Returns its index among the model's.
int add_gemma_rope(const Config& text, bool full, int head_dim, ModelSpec& spec) {
  const char* kind = full ? "full_attention" : "sliding_attention";
  const std::optional<Config> settings = text.object("rope_parameters").value_or(text).object(kind);
  if (!settings) fail(ErrorKind::kCorrupt, "{}: \"rope_parameters\" has no \"{}\"", text.origin(), kind);
  const std::vector<float> frequencies = rope_frequencies(*settings, head_dim);
  const auto index = std::find(spec.ropes.begin(), spec.ropes.end(), frequencies) - spec.ropes.begin();
  if (index == std::ssize(spec.ropes)) spec.ropes.push_back(frequencies);
  return static_cast<int>(index);
}

NameRules gemma4_names() {
  return {
      {"mixer.post_norm", "post_attention_layernorm.weight"},
      {"ffn.norm", "pre_feedforward_layernorm.weight"},
      {"ffn.post_norm", "post_feedforward_layernorm.weight"},
      {"ffn.dense_post_norm", "post_feedforward_layernorm_1.weight"},
      {"ffn.routed_norm", "pre_feedforward_layernorm_2.weight"},
      {"ffn.routed_post_norm", "post_feedforward_layernorm_2.weight"},
      {"ffn.router_norm", "router.scale"},
      {"ffn.router", "router.proj.weight"},
      {"ffn.expert_scales", "router.per_expert_scale"},
      {"ffn.experts.gate", "experts.gate_up_proj"},
      {"ffn.experts.up", "experts.gate_up_proj"},
      {"ffn.experts.down", "experts.down_proj"},
      {"ffn.experts.gate", "experts.switch_glu.gate_proj.weight"},
      {"ffn.experts.up", "experts.switch_glu.up_proj.weight"},
      {"ffn.experts.down", "experts.switch_glu.down_proj.weight"},
      {"scale", "layer_scalar"},
  };
}

NameRules gemma4_gguf_names() {
  return {
      {"mixer.post_norm", "post_attention_norm.weight"},
      {"ffn.post_norm", "post_ffw_norm.weight"},
      {"ffn.dense_post_norm", "post_ffw_norm_1.weight"},
      {"ffn.routed_norm", "pre_ffw_norm_2.weight"},
      {"ffn.routed_post_norm", "post_ffw_norm_2.weight"},
      {"ffn.router_norm", "ffn_gate_inp.scale"},
      {"ffn.expert_scales", "ffn_down_exps.scale"},
      {"ffn.expert_scales", "ffn_gate_inp.per_expert_scale"},
      {"scale", "layer_output_scale.weight"},
  };
}

// A GGUF file says that all of a full layer's pairs turn, and then divides the still ones' frequencies by 1e30.
void copy_gemma_ropes(GgufConfig& gguf) {
  const std::vector<float> divisors = gguf.take_rope_divisors();
  Json share = std::exchange(gguf["partial_rotary_factor"], nullptr);
  if (!divisors.empty()) {
    const auto still = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
    if (std::any_of(still, divisors.end(), [](float divisor) { return divisor < 1e20F; })) {
      fail(ErrorKind::kUnsupported, "{}: rope_freqs.weight is not proportional RoPE", gguf.config().origin());
    }
    share =
        std::min(1.0, (static_cast<double>(still - divisors.begin()) + 0.25) / static_cast<double>(divisors.size()));
  }
  gguf["rope_parameters"] = {
      {"full_attention",
       {{"rope_type", "proportional"}, {"rope_theta", gguf.take("rope.freq_base")}, {"partial_rotary_factor", share}}},
      {"sliding_attention", {{"rope_theta", gguf.take("rope.freq_base_swa")}}}};
  gguf.expect("rope.dimension_count_swa", gguf.take("attention.key_length_swa"));
  gguf.expect("rope.scaling.type", "none");
}

}  // namespace

FamilyModel describe_gemma4(const Config& config) {
  const Config text = config.object("text_config").value_or(config);
  refuse_small_gemma_features(text);
  text.choice("hidden_activation", {"gelu_pytorch_tanh"});
  ModelSpec spec = read_model_sizes(text);
  spec.tied_head = config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", true));
  spec.activation = Activation::kGelu;
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.width));
  spec.logit_cap = static_cast<float>(text.positive("final_logit_softcapping", 0));

  LayerSpec layer;
  layer.dense.width = text.count("intermediate_size", kMaxWidth);
  layer.post_norms = layer.scaled = true;
  if (text.flag("enable_moe_block", false)) {
    layer.routed = read_routed(text, "moe_intermediate_size");
    layer.routed.logit_scale = 1 / spec.embedding_scale;
    layer.routed.expert_scales = layer.branch_norms = true;
  }
  auto full = read_layer_kinds(text, {"sliding_attention", "full_attention"}, [](int i) { return i % 6 == 5; });
  full.back() = 1;  // As transformers insists.
  for (int i = 0; i < std::ssize(full); ++i) {
    AttentionSpec attention = read_gemma_attention(text, i, full[i] != 0);
    attention.rope = add_gemma_rope(text, full[i] != 0, attention.head_dim, spec);
    layer.mixer = attention;
    spec.layers.push_back(layer);
  }
  FamilyModel model{spec, gemma4_names()};
  for (const std::string part : {"vision_tower.", "audio_tower.", "embed_vision.", "embed_audio."}) {
    model.unneeded.insert(model.unneeded.end(), {part, "model." + part});
  }
  const SamplingOptions sampling = {.temperature = 1, .top_k = 64, .top_p = 0.95F};
  model.conventions = {sampling, sampling, {"<eos>", "<turn|>", "<|tool_response>"}, "<|channel>thought", "<channel|>"};
  return model;
}

FamilyModel describe_gemma4_gguf(GgufConfig& gguf) {
  gguf.copy("embedding_length_per_layer_input", "hidden_size_per_layer_input");
  gguf.copy("attention.shared_kv_layers", "num_kv_shared_layers");
  gguf["sliding_window"] = gguf.count("attention.sliding_window", kMaxContext);  // It differs between sizes.
  gguf.copy("final_logit_softcapping", "final_logit_softcapping");
  gguf["enable_moe_block"] = gguf.any_layer_has("ffn_gate_inp.weight");
  gguf["attention_k_eq_v"] =
      !gguf.layer_has(gguf.layers() - 1, "attn_v.weight") && !gguf.any_layer_has("attn_qkv.weight");
  const std::vector<int> sliding = gguf.per_layer("attention.sliding_window_pattern");
  const std::vector<int> kv_heads = gguf.per_layer("attention.head_count_kv");
  for (int layer = 0; layer < gguf.layers(); ++layer) {
    const bool full = sliding[layer] == 0;
    gguf["layer_types"][layer] = full ? "full_attention" : "sliding_attention";
    gguf["per_layer_config"][std::to_string(layer)] = {
        {"head_dim", gguf.count(full ? "attention.key_length" : "attention.key_length_swa", kMaxHeadDim)},
        {"num_key_value_heads", kv_heads[layer]}};
  }
  copy_gemma_ropes(gguf);
  FamilyModel model = describe_gemma4(gguf.config());
  model.names = gemma4_gguf_names();
  return model;
}

}  // namespace coppice
