#include <cmath>

#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"

// Gemma 3: five sliding layers to each full one, each kind with its own RoPE, and norms on both sides of every block.
namespace coppice {
namespace {

constexpr int kGemma3Period = 6;
constexpr int kLayersOfGemma3At27B = 62;

// The published configs leave out whatever equals these.
const Json& gemma3_defaults() {
  static const Json kDefaults = {{"vocab_size", 262208},
                                 {"hidden_size", 2304},
                                 {"intermediate_size", 9216},
                                 {"num_hidden_layers", 26},
                                 {"num_attention_heads", 8},
                                 {"num_key_value_heads", 4},
                                 {"head_dim", 256},
                                 {"max_position_embeddings", 131072},
                                 {"query_pre_attn_scalar", 256},
                                 {"sliding_window", 4096},
                                 {"sliding_window_pattern", kGemma3Period},
                                 {"rope_theta", 1e6},
                                 {"rope_local_base_freq", 1e4}};
  return kDefaults;
}

// Newer configs have an object for each kind of layer. Older ones have two bases, and scale only the full layers.
int add_gemma3_rope(const Config& text, bool full, int head_dim, ModelSpec& spec) {
  const Json nothing = Json::object();
  const Config plain(nothing, text.origin());
  const Config own = text.object("rope_parameters")
                         .value_or(plain)
                         .object(full ? "full_attention" : "sliding_attention")
                         .value_or(plain);
  const double base = own.positive("rope_theta", text.positive(full ? "rope_theta" : "rope_local_base_freq"));
  return add_rope(full ? text.object("rope_scaling").value_or(own) : own, head_dim, spec, {.base = base});
}

NameRules gemma3_names() {
  return {
      {"norm", "model.norm.weight", Transform::kAddOne},
      {"mixer.norm", "input_layernorm.weight", Transform::kAddOne},
      {"mixer.query_norm", "self_attn.q_norm.weight", Transform::kAddOne},
      {"mixer.key_norm", "self_attn.k_norm.weight", Transform::kAddOne},
      {"mixer.post_norm", "post_attention_layernorm.weight", Transform::kAddOne},
      {"ffn.norm", "pre_feedforward_layernorm.weight", Transform::kAddOne},
      {"ffn.post_norm", "post_feedforward_layernorm.weight", Transform::kAddOne},
  };
}

}  // namespace

FamilyModel describe_gemma3(const Config& config) {
  const Config text = config.object("text_config").value_or(config).with_defaults(gemma3_defaults());
  if (text.flag("use_bidirectional_attention", false)) {
    fail(ErrorKind::kUnsupported, "{}: \"use_bidirectional_attention\" is not supported", text.origin());
  }
  ModelSpec spec = read_model_sizes(text, Activation::kGelu);
  spec.tied_head = config.flag("tie_word_embeddings", true);
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.width));
  spec.logit_cap = static_cast<float>(text.non_negative("final_logit_softcapping"));

  LayerSpec layer;
  layer.dense.width = text.count("intermediate_size", kMaxWidth);
  layer.post_norms = true;
  const int period = text.count("sliding_window_pattern", kMaxLayers);
  const auto usual = [&](int i) { return (i + 1) % period == 0; };
  for (const int full : read_layer_kinds(text, {"sliding_attention", "full_attention"}, usual)) {
    AttentionSpec attention = read_attention(text);
    attention.scale = static_cast<float>(1 / std::sqrt(text.positive("query_pre_attn_scalar")));
    attention.head_norms = true;
    attention.window = full != 0 ? 0 : text.count("sliding_window", kMaxContext);
    attention.rope = add_gemma3_rope(text, full != 0, attention.head_dim, spec);
    layer.mixer = attention;
    spec.layers.push_back(layer);
  }
  const SamplingOptions sampling = {.temperature = 1, .top_k = 64, .top_p = 0.95F};
  return {spec, gemma3_names(), llava_vision_tensors(), {sampling, sampling, {"<eos>", "<end_of_turn>"}}};
}

FamilyModel describe_gemma3_gguf(GgufConfig& gguf) {
  gguf.copy("rope.freq_base_swa", "rope_local_base_freq");
  gguf.copy("final_logit_softcapping", "final_logit_softcapping");
  const Json window = gguf.take("attention.sliding_window");
  if (window.is_null() || window == 0) {
    gguf["sliding_window_pattern"] = 1;
  } else if (gguf.take("attention.sliding_window_pattern").is_array()) {
    for (const int sliding : gguf.per_layer("attention.sliding_window_pattern")) {
      gguf["layer_types"].push_back(sliding != 0 ? "sliding_attention" : "full_attention");
    }
  } else {
    gguf.copy("attention.sliding_window_pattern", "sliding_window_pattern");
  }
  gguf["sliding_window"] = window;
  // The file does not record the queries' scale. It goes by the head's size in all but the 27B.
  const Config sizes = gguf.config();
  const AttentionSpec attention = read_attention(sizes);
  gguf["head_dim"] = attention.head_dim;
  gguf["num_key_value_heads"] = attention.kv_heads;
  gguf["query_pre_attn_scalar"] = gguf.layers() == kLayersOfGemma3At27B
                                      ? sizes.count("hidden_size", kMaxWidth) / attention.heads
                                      : attention.head_dim;
  FamilyModel model = describe_gemma3(gguf.config());
  // The converter has already added the ones.
  model.names = {{"mixer.post_norm", "post_attention_norm.weight"}, {"ffn.post_norm", "post_ffw_norm.weight"}};
  return model;
}

}  // namespace coppice
