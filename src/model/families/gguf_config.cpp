#include "model/families/gguf_config.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

// Keys that repeat what the tensors show, or that concern only images, sound or embeddings.
bool has_no_effect_on_text(std::string_view key) {
  const auto starts = {"vision",
                       "audio",
                       "mm.",
                       "classifier.",
                       "mrope",
                       "rope.mrope",
                       "rope.dimension_sections",
                       "pooling_type",
                       "vocab_size",
                       "attention.value_length",
                       "attention.layer_norm_epsilon",
                       "rope.scaling.original_context_length",
                       "rope.scaling.finetuned"};
  return key.ends_with("_token_id") ||
         std::ranges::any_of(starts, [&](const char* start) { return key.starts_with(start); });
}

}  // namespace

GgufConfig::GgufConfig(const GgufFacts& facts, const Json& settings, std::string_view model_type, std::string origin)
    : facts_(facts), settings_(settings), origin_(std::move(origin)), rope_divisors_(facts.rope_divisors) {
  config_["model_type"] = model_type;
  expect("attention.causal", model_type != "bert");
  copy_sizes();
  copy_rope();
  copy_rope_scaling();
  config_["tie_word_embeddings"] = !facts.shapes.contains("output.weight");
  config_["attention_bias"] = any_layer_has("attn_q.bias") || any_layer_has("attn_qkv.bias");
  config_["mlp_bias"] = any_layer_has("ffn_up.bias");
}

void GgufConfig::copy_sizes() {
  const int blocks = count("block_count", kMaxLayers);
  // A drafter in a file of its own says that all its layers are such.
  const Json drafting = take("nextn_predict_layers");
  draft_layers_ = drafting == 0 || drafting == blocks ? 0 : count("nextn_predict_layers", blocks - 1, 0);
  config_["num_hidden_layers"] = layers_ = blocks - draft_layers_;
  config_["hidden_size"] = count("embedding_length", kMaxWidth);
  const auto embedding = facts_.shapes.find("token_embd.weight");
  if (embedding == facts_.shapes.end()) fail(ErrorKind::kCorrupt, "{}: tensor token_embd.weight is missing", origin_);
  config_["vocab_size"] = embedding->second.front();
  copy("context_length", "max_position_embeddings");
  copy("feed_forward_length", "intermediate_size");
  copy("attention.head_count", "num_attention_heads");
  copy("attention.head_count_kv", "num_key_value_heads");
  copy("attention.key_length", "head_dim");
  copy("attention.layer_norm_rms_epsilon", "rms_norm_eps");
  copy("expert_count", "num_experts");
  copy("expert_used_count", "num_experts_per_tok");
  copy("expert_feed_forward_length", "moe_intermediate_size");
  copy("expert_shared_feed_forward_length", "shared_expert_intermediate_size");
}

void GgufConfig::copy_rope() {
  copy("rope.freq_base", "rope_theta");
  const Config sizes = config();
  const int heads = sizes.count("num_attention_heads", kMaxWidth);
  const int head_dim = sizes.count("head_dim", kMaxHeadDim, sizes.count("hidden_size", kMaxWidth) / heads);
  // The half keeps the product from rounding down to one dimension fewer.
  if (const int turned = count("rope.dimension_count", head_dim, head_dim); turned != head_dim) {
    config_["partial_rotary_factor"] = (turned + 0.5) / head_dim;
  }
}

void GgufConfig::copy_rope_scaling() {
  const Json factor = take("rope.scaling.factor");
  Json kind = take("rope.scaling.type");
  if (kind.is_null() && !factor.is_null() && factor != 0) kind = "linear";
  if (!facts_.long_rope_divisors.empty()) kind = "longrope";
  if (kind != "longrope") expect("rope.scaling.attn_factor", 1);
  if (kind.is_null() || kind == "none") return;
  Json& scaling = config_["rope_scaling"] = {{"rope_type", kind}, {"factor", factor}};
  scaling["original_max_position_embeddings"] = take("rope.scaling.original_context_length");
  if (kind == "longrope") {
    scaling["short_factor"] = facts_.short_rope_divisors;
    scaling["long_factor"] = facts_.long_rope_divisors;
    scaling["attention_factor"] = take("rope.scaling.attn_factor");
  }
  if (kind != "yarn") return;
  expect("rope.scaling.yarn_ext_factor", 1);
  scaling["beta_fast"] = take("rope.scaling.yarn_beta_fast");
  scaling["beta_slow"] = take("rope.scaling.yarn_beta_slow");
  scaling["truncate"] = take("rope.scaling.yarn_truncate");
  scaling["attention_factor"] = take("rope.scaling.yarn_attn_factor");
  scaling["mscale"] = 1;
  scaling["mscale_all_dim"] = take("rope.scaling.yarn_log_multiplier");
}

bool GgufConfig::layer_has(int layer, std::string_view tensor) const {
  return facts_.shapes.contains(fmt::format("blk.{}.{}", layer, tensor));
}

bool GgufConfig::any_layer_has(std::string_view tensor) const {
  for (int layer = 0; layer < layers_; ++layer) {
    if (layer_has(layer, tensor)) return true;
  }
  return false;
}

void GgufConfig::set_layer_types(std::string_view tensor, const char* with, const char* without) {
  for (int layer = 0; layer < layers_; ++layer)
    config_["layer_types"][layer] = layer_has(layer, tensor) ? with : without;
}

Json GgufConfig::take(const char* key) {
  understood_.insert(key);
  return settings_.value(key, Json());
}

int GgufConfig::count(const char* key, int limit, std::optional<int> fallback) {
  understood_.insert(key);
  return Config(settings_, origin_).count(key, limit, fallback);
}

std::vector<int> GgufConfig::per_layer(const char* key) {
  const Json value = take(key);
  std::vector<int> numbers;
  for (const Json& item : value) {  // A lone value is a range of one.
    if (!item.is_boolean() && !(item.is_number_integer() && item >= 0 && item <= kMaxWidth)) break;
    numbers.push_back(item.is_boolean() ? item.get<bool>() : item.get<int>());
  }
  if (!value.is_array() && !numbers.empty()) numbers.resize(layers_, int{numbers.front()});
  if (std::ssize(numbers) < layers_) {
    fail(ErrorKind::kCorrupt, "{}: \"{}\" must give a number for each of {} layers", origin_, key, layers_);
  }
  numbers.resize(layers_);
  return numbers;
}

void GgufConfig::copy(const char* key, const char* config_key) {
  const Json value = take(key);
  if (!value.is_null()) config_[config_key] = value.is_array() ? Json(std::ranges::max(per_layer(key))) : value;
}

void GgufConfig::expect(const char* key, const Json& value) {
  if (const Json found = take(key); !found.is_null() && found != value) {
    fail(ErrorKind::kUnsupported, "{}: \"{}\" is supported only as {}", origin_, key, value.dump());
  }
}

std::optional<Pooling> GgufConfig::pooling() {
  constexpr std::array<std::optional<Pooling>, 5> kKinds = {{{}, Pooling::kMean, Pooling::kFirst, Pooling::kLast, {}}};
  return kKinds.at(Config(settings_, origin_).index("pooling_type", kKinds.size() - 1, 0));
}

void GgufConfig::finish(ModelSpec& spec) {
  for (const auto& item : settings_.items()) {
    const bool off = item.value() == 0 || item.value() == false;
    const bool is_idle_yarn = item.key().starts_with("rope.scaling.yarn_") && take("rope.scaling.type") != "yarn";
    if (off || is_idle_yarn || understood_.contains(item.key()) || has_no_effect_on_text(item.key())) continue;
    fail(ErrorKind::kUnsupported, "{}: the setting {}.{} is not supported", origin_, facts_.architecture, item.key());
  }
  if (rope_divisors_.empty()) return;
  if (spec.ropes.size() != 1 || spec.ropes[0].size() != rope_divisors_.size()) {
    fail(ErrorKind::kCorrupt, "{}: tensor rope_freqs.weight does not have a value for each pair of a head", origin_);
  }
  for (size_t pair = 0; pair < rope_divisors_.size(); ++pair) spec.ropes[0][pair] /= rope_divisors_[pair];
}

std::vector<std::string> GgufConfig::draft_layers() const {
  std::vector<std::string> starts(draft_layers_);
  for (int index = 0; index < draft_layers_; ++index) starts[index] = fmt::format("blk.{}.", layers_ + index);
  return starts;
}

}  // namespace coppice
