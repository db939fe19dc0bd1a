#include "model/families/names.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

const NameRules& usual_names() {
  static const NameRules kRules = {
      {"embedding", "model.embed_tokens.weight"},
      {"norm", "model.norm.weight"},
      {"head", "lm_head.weight"},
      {"mixer.norm", "input_layernorm.weight"},
      {"mixer.query", "self_attn.q_proj.weight"},
      {"mixer.key", "self_attn.k_proj.weight"},
      {"mixer.value", "self_attn.v_proj.weight"},
      {"mixer.out", "self_attn.o_proj.weight"},
      {"mixer.query_norm", "self_attn.q_norm.weight"},
      {"mixer.key_norm", "self_attn.k_norm.weight"},
      {"ffn.norm", "post_attention_layernorm.weight"},
      {"ffn.gate", "mlp.gate_proj.weight"},
      {"ffn.up", "mlp.up_proj.weight"},
      {"ffn.down", "mlp.down_proj.weight"},
      {"ffn.router", "mlp.gate.weight"},
      {"ffn.experts.gate", "mlp.experts.#.gate_proj.weight"},
      {"ffn.experts.up", "mlp.experts.#.up_proj.weight"},
      {"ffn.experts.down", "mlp.experts.#.down_proj.weight"},
      {"ffn.experts.gate", "mlp.experts.gate_up_proj", Transform::kNone, 0, 2},
      {"ffn.experts.up", "mlp.experts.gate_up_proj", Transform::kNone, 1, 2},
      {"ffn.experts.down", "mlp.experts.down_proj"},
  };
  return kRules;
}

SourceSlice slice_by_rule(const NameRule& rule, const TensorSpec& tensor, const ModelSpec& spec) {
  const uint64_t rows = tensor.rows;
  SourceSlice slice{std::string(rule.source), {rows * rule.parts, static_cast<uint64_t>(tensor.cols)}, rows * rule.part};
  if (rows == 1 && !tensor.is_matrix()) slice.shape.erase(slice.shape.begin());
  if (const size_t mark = slice.tensor.find('#'); mark != std::string::npos) {
    slice.tensor.replace(mark, 1, std::to_string(tensor.expert));
  } else if (tensor.expert >= 0) {
    slice.shape.insert(slice.shape.begin(), spec.layers[tensor.layer].routed.experts);
    slice.first_row += rows * rule.parts * tensor.expert;
  }
  if (tensor.kind.ends_with(".bias")) slice.tensor.replace(slice.tensor.rfind('.'), std::string::npos, ".bias");
  if (tensor.layer >= 0) slice.tensor = fmt::format("model.layers.{}.{}", tensor.layer, slice.tensor);
  return slice;
}

}  // namespace

std::vector<TensorPlan> locate_tensors(const ModelSpec& spec, const NameRules& rules) {
  std::vector<TensorPlan> plans;
  for (const TensorSpec& tensor : tensors_of(spec)) {
    const std::string kind = tensor.kind.substr(0, tensor.kind.rfind(".bias"));
    const bool named = std::ranges::count(rules, kind, &NameRule::kind) > 0;
    TensorPlan& plan = plans.emplace_back(TensorPlan{tensor, {}});
    for (const NameRule& rule : named ? rules : usual_names()) {
      if (rule.kind != kind) continue;
      plan.sources.push_back(slice_by_rule(rule, tensor, spec));
      plan.transform = rule.transform;
    }
    if (plan.sources.empty()) fail(ErrorKind::kUnsupported, "no checkpoint name is known for {}", tensor.name);
  }
  return plans;
}

}  // namespace coppice
