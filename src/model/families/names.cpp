#include "model/families/names.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

std::string_view without_bias(std::string_view kind) { return kind.substr(0, kind.rfind(".bias")); }

std::string bias_of(const std::string& source) {
  return source.ends_with(".weight") ? source.substr(0, source.rfind('.')) + ".bias" : source + "_bias";
}

// A clipped matrix's weights may lie in a module of their own, inside the one that has its bounds.
std::string module_of(const std::string& matrix) {
  return matrix.substr(0, std::min(matrix.rfind(".linear."), matrix.rfind('.')));
}

class TensorLocator {
 public:
  TensorLocator(const ModelSpec& spec, std::vector<TensorSpec> tensors, const NameScheme& scheme)
      : spec_(spec), scheme_(scheme), tensors_(std::move(tensors)) {
    for (const TensorSpec& tensor : tensors_) rows_[{tensor.layer, tensor.kind}] = tensor.rows;
  }

  std::vector<TensorPlan> locate(const NameRules& own) const {
    std::vector<TensorPlan> plans;
    for (const TensorSpec& tensor : tensors_) {
      const bool is_bound = tensor.role == TensorRole::kBound;
      const size_t last_dot = tensor.kind.rfind('.');
      const std::string_view kind =
          is_bound ? std::string_view(tensor.kind).substr(0, last_dot) : without_bias(tensor.kind);
      const NameRules& rules = std::ranges::count(own, kind, &NameRule::kind) > 0 ? own : scheme_.usual;
      TensorPlan& plan = plans.emplace_back(TensorPlan{tensor, {}});
      for (const NameRule& rule : rules) {
        if (rule.kind != kind) continue;
        plan.sources.push_back(slice_by_rule(rule, rules, tensor));
        plan.transform = is_bound ? Transform::kFinite : rule.transform;
        if (is_bound) plan.sources.back() = {module_of(plan.sources.back().tensor) + tensor.kind.substr(last_dot), {}};
      }
      if (plan.sources.empty()) fail(ErrorKind::kUnsupported, "no checkpoint name is known for {}", tensor.name);
    }
    return plans;
  }

 private:
  SourceSlice slice_by_rule(const NameRule& rule, const NameRules& rules, const TensorSpec& tensor) const {
    const bool is_bias = tensor.kind.ends_with(".bias");
    const uint64_t cols = is_bias ? 1 : tensor.cols;  // A bias has a value for each row of its matrix.
    uint64_t rows = 0;
    uint64_t first_row = 0;
    for (const NameRule& part : rules) {
      if (&part == &rule && rule.order.rows == SourceOrder::kAll) first_row = rows;
      if (part.source != rule.source) continue;
      if (const auto found = rows_.find({tensor.layer, part.kind}); found != rows_.end()) rows += found->second;
    }
    SourceSlice slice{std::string(rule.source), {rows, cols}, 0, {rule.order.rows, rule.order.transposed && !is_bias}};
    if (slice.order.transposed) slice.shape = {cols, rows};
    if (is_bias || (rows == 1 && !tensor.is_matrix())) slice.shape = {rows == 1 ? tensor.cols : rows * cols};
    if (rule.stacks_layers) {
      return {
          std::string(scheme_.others) + slice.tensor, {rows * spec_.layers.size(), cols}, rows * cols * tensor.layer};
    }
    if (const size_t mark = slice.tensor.find('#'); mark != std::string::npos) {
      slice.tensor.replace(mark, 1, std::to_string(tensor.expert));
    } else if (tensor.expert >= 0) {
      slice.shape.insert(slice.shape.begin(), spec_.layers[tensor.layer].routed.experts);
      first_row += rows * tensor.expert;
    }
    slice.first_value = first_row * cols;
    int layer = tensor.layer;
    if (!rule.source_of_first.empty()) {
      layer = (layer < 0 ? spec_.all_layers().end : layer) - 1;  // What follows the layers counts as one more.
      if (layer < 0) slice.tensor = rule.source_of_first;
    }
    if (is_bias) slice.tensor = bias_of(slice.tensor);
    slice.tensor.insert(
        0, layer < 0 ? std::string(scheme_.others) : fmt::format("{}{}.", scheme_.layers, scheme_.first_layer + layer));
    return slice;
  }

  const ModelSpec& spec_;
  const NameScheme& scheme_;
  std::vector<TensorSpec> tensors_;
  std::map<std::pair<int, std::string_view>, uint64_t> rows_;  // By layer and kind.
};

}  // namespace

const NameScheme& safetensors_names() {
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
      {"ffn.experts.gate", "mlp.experts.gate_up_proj"},
      {"ffn.experts.up", "mlp.experts.gate_up_proj"},
      {"ffn.experts.down", "mlp.experts.down_proj"},
      {"ffn.experts.gate", "mlp.switch_mlp.gate_proj.weight"},
      {"ffn.experts.up", "mlp.switch_mlp.up_proj.weight"},
      {"ffn.experts.down", "mlp.switch_mlp.down_proj.weight"},
  };
  static const NameScheme kScheme{"model.layers.", kRules};
  return kScheme;
}

const NameScheme& gguf_names() {
  static const NameRules kRules = {
      {"embedding", "token_embd.weight"},
      {"norm", "output_norm.weight"},
      {"head", "output.weight"},
      {"mixer.norm", "attn_norm.weight"},
      {"mixer.query", "attn_q.weight"},
      {"mixer.key", "attn_k.weight"},
      {"mixer.value", "attn_v.weight"},
      {"mixer.query", "attn_qkv.weight"},
      {"mixer.key", "attn_qkv.weight"},
      {"mixer.value", "attn_qkv.weight"},
      {"mixer.out", "attn_output.weight"},
      {"mixer.query_norm", "attn_q_norm.weight"},
      {"mixer.key_norm", "attn_k_norm.weight"},
      {"ffn.norm", "ffn_norm.weight"},
      {"ffn.gate", "ffn_gate.weight"},
      {"ffn.up", "ffn_up.weight"},
      {"ffn.down", "ffn_down.weight"},
      {"ffn.router", "ffn_gate_inp.weight"},
      {"ffn.selection_bias", "exp_probs_b.bias"},
      {"ffn.experts.gate", "ffn_gate_exps.weight"},
      {"ffn.experts.up", "ffn_up_exps.weight"},
      {"ffn.experts.down", "ffn_down_exps.weight"},
      {"ffn.experts.gate", "ffn_gate_up_exps.weight"},
      {"ffn.experts.up", "ffn_gate_up_exps.weight"},
  };
  static const NameScheme kScheme{"blk.", kRules};
  return kScheme;
}

std::vector<TensorPlan> locate_tensors(const ModelSpec& spec, std::vector<TensorSpec> tensors, const NameRules& rules,
                                       const NameScheme& scheme) {
  return TensorLocator(spec, std::move(tensors), scheme).locate(rules);
}

void allow_spelling(std::vector<TensorPlan>& tensors, std::string_view from, std::string_view to) {
  for (TensorPlan& tensor : tensors) {
    for (SourceSlice other : std::vector(tensor.sources)) {
      const size_t at = other.tensor.find(from);
      if (at == std::string::npos) continue;
      other.tensor.replace(at, from.size(), to);
      tensor.sources.push_back(std::move(other));
    }
  }
}

}  // namespace coppice
