#include "model/families/gemma4.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"
#include "model/families/rope.h"

// Gemma 4: mostly sliding attention, and norms on both sides of every block. The 26B has a dense branch beside its
// experts. The E2B and E4B have per-layer embeddings, and their later layers share the keys and values of earlier ones.
namespace coppice {
namespace {

// Each of the last layers attends to the last layer of its kind that has keys and values.
void share_gemma_kv(const Config& text, ModelSpec& spec) {
  const int layers = static_cast<int>(spec.layers.size());
  const auto slides = [&](int layer) { return std::get<AttentionSpec>(spec.layers[layer].mixer).window > 0; };
  const int first = layers - text.index("num_kv_shared_layers", layers - 1, 0);
  for (int layer = first; layer < layers; ++layer) {
    int source = first - 1;
    while (source >= 0 && slides(source) != slides(layer)) --source;
    if (source < 0) {
      fail(ErrorKind::kCorrupt, "{}: \"num_kv_shared_layers\" leaves layer {} nothing to share", text.origin(), layer);
    }
    std::get<AttentionSpec>(spec.layers[layer].mixer).kv_layer = source;
    if (text.flag("use_double_wide_mlp", false)) spec.layers[layer].dense.width *= 2;
  }
}

// Checkpoints still hold the unused keys and values of the layers that share. These are how their names start.
std::vector<std::string> unused_kv_tensors(const ModelSpec& spec, std::string_view layers, std::string_view attention) {
  std::vector<std::string> starts;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (std::get<AttentionSpec>(spec.layers[layer].mixer).kv_layer < 0) continue;
    for (const char part : {'k', 'v'}) starts.push_back(fmt::format("{}{}.{}{}", layers, layer, attention, part));
  }
  return starts;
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
  if (!full) attention.window = text.count("sliding_window", kMaxContext);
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
  return add_rope(*settings, head_dim, spec);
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
      {"layer_embedding", "model.embed_tokens_per_layer.weight"},
      {"layer_embedding_norm", "model.per_layer_projection_norm.weight"},
      {.kind = "embedding.in", .source = "model.per_layer_model_projection.weight", .stacks_layers = true},
      {"embedding.gate", "per_layer_input_gate.weight"},
      {"embedding.out", "per_layer_projection.weight"},
      {"embedding.post_norm", "post_per_layer_input_norm.weight"},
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
      {"layer_embedding", "per_layer_token_embd.weight"},
      {"layer_embedding_norm", "per_layer_proj_norm.weight"},
      {.kind = "embedding.in", .source = "per_layer_model_proj.weight", .stacks_layers = true},
      {"embedding.gate", "inp_gate.weight"},
      {"embedding.out", "proj.weight"},
      {"embedding.post_norm", "post_norm.weight"},
  };
}

ModelSpec read_gemma4_layers(const Config& config) {
  const Json defaults = {{"sliding_window", config.text("model_type").starts_with("gemma4_unified") ? 1024 : 512}};
  const Config text = config.object("text_config").value_or(config).with_defaults(defaults);
  text.choice("use_bidirectional_attention", {"vision"});
  ModelSpec spec = read_model_sizes(text, Activation::kGelu);
  spec.tied_head = config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", true));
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
  spec.layer_embedding = text.index("hidden_size_per_layer_input", kMaxHeadDim, 0);
  return spec;
}

FamilyModel describe_gemma4(const Config& config) {
  ModelSpec spec = read_gemma4_layers(config);
  share_gemma_kv(config.object("text_config").value_or(config), spec);
  FamilyModel model{spec, gemma4_names()};
  model.redundant = unused_kv_tensors(spec, "model.layers.", "self_attn.");
  for (const std::string part :
       {"vision_tower.", "audio_tower.", "vision_embedder.", "embed_vision.", "embed_audio."}) {
    model.unneeded.insert(model.unneeded.end(), {part, "model." + part});
  }
  const SamplingOptions sampling = {.temperature = 1, .top_k = 64, .top_p = 0.95F};
  model.conventions = {sampling, sampling, {"<eos>", "<turn|>", "<|tool_response>"}, "<|channel>thought", "<channel|>"};
  return model;
}

void copy_gemma4_settings(GgufConfig& gguf) {
  gguf.copy("embedding_length_per_layer_input", "hidden_size_per_layer_input");
  gguf.copy("attention.shared_kv_layers", "num_kv_shared_layers");
  gguf["sliding_window"] = gguf.count("attention.sliding_window", kMaxContext);  // It differs between sizes.
  gguf.copy("final_logit_softcapping", "final_logit_softcapping");
  gguf["enable_moe_block"] = gguf.any_layer_has("ffn_gate_inp.weight");
  const std::vector<int> widths = gguf.per_layer("feed_forward_length");
  gguf["intermediate_size"] = widths.front();
  gguf["use_double_wide_mlp"] = widths.back() != widths.front();
  const std::vector<int> sliding = gguf.per_layer("attention.sliding_window_pattern");
  const std::vector<int> kv_heads = gguf.per_layer("attention.head_count_kv");
  for (int layer = 0; layer < gguf.layers(); ++layer) {
    const bool full = sliding[layer] == 0;
    if (full && gguf.layer_has(layer, "attn_k.weight"))
      gguf["attention_k_eq_v"] = !gguf.layer_has(layer, "attn_v.weight");
    gguf["layer_types"][layer] = full ? "full_attention" : "sliding_attention";
    gguf["per_layer_config"][std::to_string(layer)] = {
        {"head_dim", gguf.count(full ? "attention.key_length" : "attention.key_length_swa", kMaxHeadDim)},
        {"num_key_value_heads", kv_heads[layer]}};
  }
  copy_gemma_ropes(gguf);
}

FamilyModel describe_gemma4_gguf(GgufConfig& gguf) {
  copy_gemma4_settings(gguf);
  FamilyModel model = describe_gemma4(gguf.config());
  model.names = gemma4_gguf_names();
  model.redundant = unused_kv_tensors(model.spec, "blk.", "attn_");
  return model;
}

}  // namespace coppice
