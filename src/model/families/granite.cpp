#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {

FamilyModel describe_granite(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.scale = static_cast<float>(config.positive("attention_multiplier", 1));
  ModelSpec spec = read_plain_decoder(config, attention);
  spec.embedding_scale = static_cast<float>(config.positive("embedding_multiplier", 1));
  spec.block_scale = static_cast<float>(config.positive("residual_multiplier", 1));
  spec.logit_scale = static_cast<float>(1 / config.positive("logits_scaling", 1));
  if (config.text("model_type") == "granitemoe") {
    spec.layers.assign(spec.layers.size(), {attention, {}, read_routed(config, "intermediate_size")});
  }
  return {spec,
          {
              {"ffn.router", "block_sparse_moe.router.layer.weight"},
              {"ffn.experts.gate", "block_sparse_moe.input_linear.weight"},
              {"ffn.experts.up", "block_sparse_moe.input_linear.weight"},
              {"ffn.experts.down", "block_sparse_moe.output_linear.weight"},
              {"ffn.router", "block_sparse_moe.router.weight"},
              {"ffn.experts.gate", "block_sparse_moe.experts.gate_up_proj"},
              {"ffn.experts.up", "block_sparse_moe.experts.gate_up_proj"},
              {"ffn.experts.down", "block_sparse_moe.experts.down_proj"},
              {"ffn.experts.gate", "block_sparse_moe.switch_mlp.gate_proj.weight"},
              {"ffn.experts.up", "block_sparse_moe.switch_mlp.up_proj.weight"},
              {"ffn.experts.down", "block_sparse_moe.switch_mlp.down_proj.weight"},
          },
          {},
          {.stop_tokens = {"<|end_of_text|>"}}};
}

FamilyModel describe_granite_gguf(GgufConfig& gguf) {
  gguf.copy("attention.scale", "attention_multiplier");
  gguf.copy("embedding_scale", "embedding_multiplier");
  gguf.copy("residual_scale", "residual_multiplier");
  gguf.copy("logit_scale", "logits_scaling");
  // The converter gives these to dense Granite 4.0 too. A real Mamba layer is refused by its tensors.
  for (const char* key :
       {"ssm.conv_kernel", "ssm.state_size", "ssm.group_count", "ssm.inner_size", "ssm.time_step_rank"}) {
    gguf.take(key);
  }
  FamilyModel model = describe_granite(gguf.config());
  model.names = {};
  model.paired_rope = true;
  return model;
}

}  // namespace coppice
