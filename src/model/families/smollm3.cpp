#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"

// SmolLM3: a Llama in which every fourth layer has no RoPE.
namespace coppice {
namespace {

// For each layer, 1 if it has RoPE. That is what "no_rope_layers" lists, despite its name.
std::vector<int> read_rope_layers(const Config& config, size_t layers) {
  std::vector<int> has_rope = config.indices("no_rope_layers");
  if (!config.has("no_rope_layers")) {
    const size_t interval = config.count("no_rope_layer_interval", kMaxLayers, 4);
    for (size_t i = 0; i < layers; ++i) has_rope.push_back((i + 1) % interval == 0 ? 0 : 1);
  }
  if (has_rope.size() < layers) {
    fail(ErrorKind::kCorrupt, "{}: \"no_rope_layers\" lists {} layers, but \"num_hidden_layers\" is {}",
         config.origin(), has_rope.size(), layers);
  }
  return has_rope;
}

}  // namespace

FamilyModel describe_smollm3(const Config& config) {
  ModelSpec spec = read_plain_decoder(config, read_attention(config), {.base = 2e6});
  spec.tied_head = config.flag("tie_word_embeddings", true);
  const std::vector<int> has_rope = read_rope_layers(config, spec.layers.size());
  const bool slides = config.flag("use_sliding_window", false) && config.has("sliding_window");
  const std::vector<int> sliding = read_layer_kinds(config, {"full_attention", "sliding_attention"},
                                                    [&](int i) { return slides && has_rope[i] == 0; });
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    auto& attention = std::get<AttentionSpec>(spec.layers[i].mixer);
    if (has_rope[i] == 0) attention.rope = add_still_rope(attention.head_dim, spec);
    if (sliding[i] != 0) attention.window = config.count("sliding_window", kMaxContext);
  }
  const SamplingOptions sampling = {.temperature = 0.6F, .top_p = 0.95F};
  return {.spec = spec, .conventions = {sampling, sampling, {"<|im_end|>"}}};
}

FamilyModel describe_smollm3_gguf(GgufConfig& gguf) {
  if (!gguf.take("attention.rope_pattern").is_null()) gguf["no_rope_layers"] = gguf.per_layer("attention.rope_pattern");
  FamilyModel model = describe_smollm3(gguf.config());
  model.paired_rope = true;
  return model;
}

}  // namespace coppice
