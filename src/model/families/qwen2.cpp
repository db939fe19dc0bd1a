#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {

// Qwen2 and Qwen2.5.
FamilyModel describe_qwen2(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.bias = true;
  attention.out_bias = false;
  ModelSpec spec = read_plain_decoder(config, attention);
  read_optional_windows(config, config.index("max_window_layers", kMaxLayers, 28), spec);
  const SamplingOptions sampling = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .repetition_penalty = 1.05F};
  return {.spec = spec, .conventions = {sampling, sampling, {"<|im_end|>", "<|endoftext|>"}}};
}

FamilyModel describe_qwen2_gguf(GgufConfig& gguf) { return describe_qwen2(gguf.config()); }

}  // namespace coppice
