#include <algorithm>

#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {
namespace {

TextConventions qwen3_conventions() {
  return {.plain = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F},
          .thinking = {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F},
          .stop_tokens = {"<|im_end|>", "<|endoftext|>"}};
}

}  // namespace

FamilyModel describe_qwen3(const Config& config) {
  const bool mixture = config.text("model_type") == "qwen3_moe";
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  ModelSpec spec = read_plain_decoder(config, attention);
  read_optional_windows(config, mixture ? 0 : config.index("max_window_layers", kMaxLayers, 28), spec);
  if (!mixture) return {.spec = spec, .conventions = qwen3_conventions()};

  RoutedSpec routed = read_routed(config, "moe_intermediate_size");
  routed.renormalize = config.flag("norm_topk_prob", false);
  const int step = config.count("decoder_sparse_step", kMaxLayers, 1);
  const std::vector<int> dense_layers = config.indices("mlp_only_layers");
  for (int i = 0; i < std::ssize(spec.layers); ++i) {
    if ((i + 1) % step != 0 || std::ranges::count(dense_layers, i) > 0) continue;
    spec.layers[i].dense = {};
    spec.layers[i].routed = routed;
  }
  return {.spec = spec, .conventions = qwen3_conventions()};
}

FamilyModel describe_qwen3_gguf(GgufConfig& gguf) {
  gguf["norm_topk_prob"] = true;  // The file does not say, and every published model does it.
  gguf.expect("expert_weights_norm", true);
  for (int layer = 0; layer < gguf.layers(); ++layer) {
    if (gguf.layer_has(layer, "ffn_up.weight")) gguf["mlp_only_layers"].push_back(layer);
  }
  return describe_qwen3(gguf.config());
}

}  // namespace coppice
