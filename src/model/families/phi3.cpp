#include "model/families/common.h"
#include "model/families/families.h"

// Phi-4-mini and the other models of Phi-3's design: fused projections, and LongRoPE over all or part of a head.
namespace coppice {

FamilyModel describe_phi3(const Config& config) {
  static const Json kDefaults = {
      {"max_position_embeddings", 4096}, {"original_max_position_embeddings", 4096}, {"rms_norm_eps", 1e-5}};
  const Config text = config.with_defaults(kDefaults);
  AttentionSpec attention = read_attention(text);
  // Phi-4-mini's window is longer than its context. Without one, a cached text can be cut back anywhere.
  const int window = text.index("sliding_window", kMaxContext, 0);
  attention.window = window < text.count("max_position_embeddings", kMaxContext) ? window : 0;
  return {.spec = read_plain_decoder(text, attention, {.may_be_partial = true}),
          .names = {{"mixer.query", "self_attn.qkv_proj.weight"},
                    {"mixer.key", "self_attn.qkv_proj.weight"},
                    {"mixer.value", "self_attn.qkv_proj.weight"},
                    {"ffn.gate", "mlp.gate_up_proj.weight"},
                    {"ffn.up", "mlp.gate_up_proj.weight"}},
          .conventions = {.stop_tokens = {"<|end|>", "<|endoftext|>"}}};
}

FamilyModel describe_phi3_gguf(GgufConfig& gguf) {
  gguf.copy("attention.sliding_window", "sliding_window");
  gguf.copy("rope.scaling.original_context_length", "original_max_position_embeddings");
  FamilyModel model = describe_phi3(gguf.config());
  model.names = {{"ffn.gate", "ffn_up.weight"}, {"ffn.up", "ffn_up.weight"}};
  return model;
}

}  // namespace coppice
