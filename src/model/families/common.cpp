#include "model/families/common.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace coppice {

ModelSpec read_model_sizes(const Config& config, Activation activation) {
  if (activation == Activation::kGelu) {
    config.choice("hidden_activation", {"gelu_pytorch_tanh"});
  } else {
    config.choice("hidden_act", {"silu", "swish"});
  }
  ModelSpec spec;
  spec.activation = activation;
  spec.vocab = config.count("vocab_size", kMaxVocab);
  spec.width = config.count("hidden_size", kMaxWidth);
  spec.context = config.count("max_position_embeddings", kMaxContext, 2048);
  spec.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  spec.tied_head = config.flag("tie_word_embeddings", false);
  return spec;
}

AttentionSpec read_attention(const Config& config) {
  AttentionSpec attention;
  attention.heads = config.count("num_attention_heads", kMaxWidth);
  attention.kv_heads = config.count("num_key_value_heads", attention.heads, attention.heads);
  attention.head_dim = config.count("head_dim", kMaxHeadDim, config.count("hidden_size", kMaxWidth) / attention.heads);
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  attention.bias = attention.out_bias = config.flag("attention_bias", false);
  return attention;
}

ModelSpec read_plain_decoder(const Config& config, const AttentionSpec& attention, const RopeDefaults& rope) {
  ModelSpec spec = read_model_sizes(config);
  add_rope(config, attention.head_dim, spec, rope);
  const DenseSpec dense{config.count("intermediate_size", kMaxWidth), config.flag("mlp_bias", false)};
  spec.layers.assign(config.count("num_hidden_layers", kMaxLayers), {attention, dense, {}});
  return spec;
}

std::vector<int> read_layer_kinds(const Config& config, std::initializer_list<std::string_view> kinds,
                                  const std::function<int(int)>& usual) {
  std::vector<int> layers(config.count("num_hidden_layers", kMaxLayers));
  const std::vector<std::string> listed = config.texts("layer_types");
  if (config.has("layer_types") && listed.size() != layers.size()) {
    fail(ErrorKind::kCorrupt, "{}: \"layer_types\" lists {} layers, but \"num_hidden_layers\" is {}", config.origin(),
         listed.size(), layers.size());
  }
  for (int i = 0; i < std::ssize(layers); ++i) {
    layers[i] = listed.empty() ? usual(i) : static_cast<int>(std::ranges::find(kinds, listed[i]) - kinds.begin());
    if (layers[i] == std::ssize(kinds)) {
      fail(ErrorKind::kUnsupported, "{}: the layer type \"{:.40}\" is not supported", config.origin(), listed[i]);
    }
  }
  return layers;
}

void read_optional_windows(const Config& config, int first, ModelSpec& spec) {
  const bool used = config.flag("use_sliding_window", false) && config.has("sliding_window");
  const std::vector<int> sliding =
      read_layer_kinds(config, {"full_attention", "sliding_attention"}, [&](int i) { return used && i >= first; });
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i] == 0) continue;
    std::get<AttentionSpec>(spec.layers[i].mixer).window = config.count("sliding_window", kMaxContext);
  }
}

RoutedSpec read_routed(const Config& config, const char* width_key) {
  RoutedSpec routed;
  routed.experts = config.count(config.has("num_local_experts") ? "num_local_experts" : "num_experts", kMaxExperts);
  routed.active = config.count(config.has("top_k_experts") ? "top_k_experts" : "num_experts_per_tok", routed.experts);
  routed.width = config.count(width_key, kMaxWidth);
  return routed;
}

bool is_classifier(const Config& config) {
  const auto classifies = [](const std::string& name) { return name.ends_with("ForSequenceClassification"); };
  if (std::ranges::none_of(config.texts("architectures"), classifies)) return false;
  const std::optional<Config> labels = config.object("id2label");
  const int count = labels ? static_cast<int>(labels->keys().size()) : config.count("num_labels", kMaxWidth, 2);
  if (count == 1) return true;
  fail(ErrorKind::kUnsupported, "{}: a classifier of {} labels is not supported; a reranker has one", config.origin(),
       count);
}

ModelSpec plain_encoder(int width, int heads, int hidden, int layers, double epsilon, Curve curve) {
  ModelSpec spec;
  spec.vocab = 1;
  spec.width = width;
  spec.context = kMaxContext;
  spec.norm_epsilon = static_cast<float>(epsilon);
  spec.tied_head = spec.is_encoder = true;
  spec.norms = NormKind::kLayer;
  spec.ropes.resize(1);
  AttentionSpec attention{
      .heads = heads, .kv_heads = heads, .head_dim = width / heads, .bias = true, .out_bias = true, .both_ways = true};
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  spec.layers.assign(layers, {attention, {.width = hidden, .bias = true, .curve = curve}, {}});
  return spec;
}

Curve read_gelu(const Config& config, const char* key, const char* fallback) {
  config.choice(key, {"gelu", "gelu_new", "gelu_pytorch_tanh"});
  return config.text(key, fallback) == "gelu" ? Curve::kExactGelu : Curve::kGelu;
}

std::vector<std::string> llava_vision_tensors() {
  return {"vision_tower.", "multi_modal_projector.", "model.vision_tower.", "model.multi_modal_projector."};
}

}  // namespace coppice
