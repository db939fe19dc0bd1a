#include <cmath>

#include "base/error.h"
#include "model/families/families.h"
#include "model/families/rope.h"

namespace coppice {
namespace {

ModelSpec llama_spec(const Config& config) {
  if (const auto activation = config.text("hidden_act", "silu"); activation != "silu" && activation != "swish") {
    fail(ErrorKind::kUnsupported, "{}: the activation \"{:.40}\" is not supported", config.origin(), activation);
  }
  ModelSpec spec;
  spec.vocab = config.count("vocab_size", kMaxVocab);
  spec.width = config.count("hidden_size", kMaxWidth);
  spec.context = config.count("max_position_embeddings", kMaxContext, 2048);
  spec.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  spec.tied_head = config.flag("tie_word_embeddings", false);

  AttentionSpec attention;
  attention.heads = config.count("num_attention_heads", spec.width);
  attention.kv_heads = config.count("num_key_value_heads", attention.heads, attention.heads);
  attention.head_dim = config.count("head_dim", kMaxHeadDim, spec.width / attention.heads);
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  attention.bias = config.flag("attention_bias", false);
  spec.ropes = {rope_frequencies(config, attention.head_dim)};

  const FeedForwardSpec feed_forward{config.count("intermediate_size", kMaxWidth), config.flag("mlp_bias", false)};
  spec.layers.assign(config.count("num_hidden_layers", kMaxLayers), {attention, feed_forward});
  check_spec(spec, config.origin());
  return spec;
}

}  // namespace

ImportPlan plan_llama(const Config& config) {
  ImportPlan plan;
  plan.spec = llama_spec(config);
  const ModelSpec& spec = plan.spec;
  const auto norm = [&](const std::string& source, const std::string& name) {
    plan.tensors.push_back({source + ".weight", name, TensorRole::kNorm, 1, spec.width});
  };
  const auto linear = [&](const std::string& source, const std::string& name, int rows, int cols, bool bias) {
    plan.tensors.push_back({source + ".weight", name, TensorRole::kProjection, rows, cols});
    if (bias) plan.tensors.push_back({source + ".bias", name + ".bias", TensorRole::kBias, 1, rows});
  };

  plan.tensors.push_back({"model.embed_tokens.weight", "embedding", TensorRole::kVocabulary, spec.vocab, spec.width});
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    const auto& [attention, feed_forward] = spec.layers[i];
    const std::string from = fmt::format("model.layers.{}.", i);
    const std::string to = fmt::format("layers.{}.", i);
    const int query_width = attention.heads * attention.head_dim;
    const int kv_width = attention.kv_heads * attention.head_dim;
    norm(from + "input_layernorm", to + "mixer.norm");
    linear(from + "self_attn.q_proj", to + "mixer.query", query_width, spec.width, attention.bias);
    linear(from + "self_attn.k_proj", to + "mixer.key", kv_width, spec.width, attention.bias);
    linear(from + "self_attn.v_proj", to + "mixer.value", kv_width, spec.width, attention.bias);
    linear(from + "self_attn.o_proj", to + "mixer.out", spec.width, query_width, attention.bias);
    norm(from + "post_attention_layernorm", to + "ffn.norm");
    linear(from + "mlp.gate_proj", to + "ffn.gate", feed_forward.width, spec.width, feed_forward.bias);
    linear(from + "mlp.up_proj", to + "ffn.up", feed_forward.width, spec.width, feed_forward.bias);
    linear(from + "mlp.down_proj", to + "ffn.down", spec.width, feed_forward.width, feed_forward.bias);
    plan.redundant.push_back(from + "self_attn.rotary_emb.inv_freq");
  }
  norm("model.norm", "norm");
  if (spec.tied_head) {
    plan.redundant.emplace_back("lm_head.weight");
  } else {
    plan.tensors.push_back({"lm_head.weight", "head", TensorRole::kVocabulary, spec.vocab, spec.width});
  }
  return plan;
}

}  // namespace coppice
