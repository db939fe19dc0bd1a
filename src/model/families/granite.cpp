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
              {"ffn.experts.gate", "block_sparse_moe.input_linear.weight", Transform::kNone, 0, 2},
              {"ffn.experts.up", "block_sparse_moe.input_linear.weight", Transform::kNone, 1, 2},
              {"ffn.experts.down", "block_sparse_moe.output_linear.weight"},
              {"ffn.router", "block_sparse_moe.router.weight"},
              {"ffn.experts.gate", "block_sparse_moe.experts.gate_up_proj", Transform::kNone, 0, 2},
              {"ffn.experts.up", "block_sparse_moe.experts.gate_up_proj", Transform::kNone, 1, 2},
              {"ffn.experts.down", "block_sparse_moe.experts.down_proj"},
          }};
}

}  // namespace coppice
