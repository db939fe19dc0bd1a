#include "model/tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/blocks/clip.h"

namespace coppice {
namespace {

// A head is read for every token, so beyond this size its sixth bit would cost more speed than it gains accuracy.
constexpr int64_t kMostSixBitVocabularyWeights = int64_t{1} << 28;
constexpr int kWidestSmallModel = 2048;

// Wider values cost such a model little. It is small, and so has most to gain from spending the rest.
bool has_bits_to_spare(const ModelSpec& spec) {
  const auto has_few_values = [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && 4 * attention->kv_heads <= attention->heads;
  };
  return spec.width <= kWidestSmallModel && !spec.has_experts() && std::ranges::all_of(spec.layers, has_few_values);
}

// Bits go where a weight's rounding moves the predictions most. docs/format.md has the measurements.
Encoding narrowest_for(const TensorSpec& tensor, const ModelSpec& spec) {
  if (tensor.role == TensorRole::kVocabulary) {
    if (int64_t{tensor.rows} * tensor.cols <= kMostSixBitVocabularyWeights) return Encoding::kQ6;
    const bool is_head = tensor.kind == "head" || (tensor.kind == "embedding" && spec.tied_head);
    return is_head ? Encoding::kQ5 : Encoding::kQ4;
  }
  if (tensor.role != TensorRole::kProjection || tensor.expert >= 0) return Encoding::kQ4;
  const auto* attention = std::get_if<AttentionSpec>(&spec.layers[tensor.layer].mixer);
  const bool makes_values =
      attention != nullptr && tensor.kind == (attention->key_is_value ? "mixer.key" : "mixer.value");
  if (makes_values) return Encoding::kQ6;
  if (has_bits_to_spare(spec)) {
    if (tensor.kind == "mixer.key") return Encoding::kQ6;
    const bool is_output = tensor.kind == "mixer.out" || tensor.kind == "ffn.down";
    if (is_output && 2 * tensor.layer >= std::ssize(spec.layers)) return Encoding::kQ5;
  }
  const bool is_first = tensor.layer == 0 && tensor.kind.starts_with("ffn.");
  const bool is_last = tensor.layer + 2 >= std::ssize(spec.layers) && tensor.kind == "ffn.down";
  return is_first || is_last ? Encoding::kQ5 : Encoding::kQ4;
}

class TensorLister {
 public:
  TensorLister(const ModelSpec& spec, std::string_view prefix) : spec_(spec), prefix_(prefix), width_(spec.width) {}

  std::vector<TensorSpec> of_model() && {
    add("embedding", TensorRole::kVocabulary, spec_.vocab, width_);
    if (const int size = spec_.layer_embedding; size > 0) {
      add(kLayerEmbeddingEntry, TensorRole::kVocabulary, spec_.vocab, size * static_cast<int>(spec_.layers.size()));
      norm("layer_embedding_norm", size);
    }
    if (spec_.token_types > 0) {
      add("embedding.positions", TensorRole::kSteering, spec_.context, width_);
      add("embedding.types", TensorRole::kSteering, spec_.token_types, width_);
    }
    list_stack();
    if (!spec_.tied_head) add("head", TensorRole::kVocabulary, spec_.vocab, width_);
    for (TensorSpec& tensor : tensors_) tensor.narrowest = narrowest_for(tensor, spec_);
    return std::move(tensors_);
  }

  std::vector<TensorSpec> of_drafter(const DrafterSpec& drafter) && {
    if (!drafter.is_dflash()) norm("token_norm", width_);
    norm("feature_norm", width_);
    linear("in", width_, (drafter.is_dflash() ? static_cast<int>(drafter.tapped.size()) : 2) * width_);
    list_stack();
    return std::move(tensors_);
  }

  std::vector<TensorSpec> of_assistant(const AssistantSpec& assistant) && {
    linear("in", width_, 2 * assistant.target_width);
    list_stack();
    linear("out", assistant.target_width, width_);
    linear("head", spec_.vocab, width_);  // It only guesses, so it is no wider than the other matrices.
    if (assistant.clusters > 0) {
      add("centroids", TensorRole::kSteering, assistant.clusters, width_);
      add("clusters", TensorRole::kTokens, 1, spec_.vocab);
    }
    return std::move(tensors_);
  }

  std::vector<TensorSpec> of_weaver(const WeaverSpec& weaver, int target_width) && {
    for (const std::string input : {"feature", "token"}) {
      norm(input + "_norm", target_width);
      linear(input + "_in", width_, target_width, true);
    }
    if (weaver.learned_positions) add("positions", TensorRole::kSteering, width_, weaver.depth);
    list_stack();
    linear("out", target_width, width_, true);
    return std::move(tensors_);
  }

  // A tower's layers, and what comes before and after them, are each loaded alone.
  std::vector<TensorSpec> of_tower(const TowerSpec& tower) && {
    if (tower.patch_norms) layer_norm("in.pixel_norm", tower.patch_values());
    for (int frame = 0; frame < tower.patch_matrices; ++frame)
      add(fmt::format("in.patch{}", frame), TensorRole::kSteering, width_, tower.patch_values());
    if (tower.patch_bias) add("in.patch0.bias", TensorRole::kBias, 1, width_);
    if (tower.patch_norms) {
      layer_norm("in.patch_norm", width_);
      layer_norm("in.position_norm", width_);
    }
    add("positions", TensorRole::kSteering, tower.position_rows(), width_);
    list_layers();
    if (!tower.pools) layer_norm("out.norm", width_);
    if (tower.standardizes) {
      add("pool.mean", TensorRole::kBias, 1, width_);
      norm("pool.scale", width_);
    }
    const int merged = tower.merged_width(width_);
    if (tower.has_hidden_rows) linear("out.hidden", merged, merged, true);
    linear("out.projection", tower.out_width, merged, tower.has_hidden_rows);
    return std::move(tensors_);
  }

  void operator()(const AttentionSpec& attention) {
    const int query_width = attention.heads * attention.head_dim;
    const int kv_width = attention.kv_heads * attention.head_dim;
    linear("mixer.query", (attention.gated ? 2 : 1) * query_width, width_, attention.bias);
    const bool has_kv = attention.has_own_kv();
    if (has_kv) linear("mixer.key", kv_width, width_, attention.bias);
    if (has_kv && !attention.key_is_value) linear("mixer.value", kv_width, width_, attention.bias);
    if (attention.head_norms) {
      norm("mixer.query_norm", attention.head_dim);
      if (has_kv) norm("mixer.key_norm", attention.head_dim);
    }
    if (attention.sinks) add("mixer.sinks", TensorRole::kBias, 1, attention.heads);
    linear("mixer.out", width_, query_width, attention.out_bias);
  }

  void operator()(const DeltaNetSpec& delta_net) {
    const int heads = delta_net.shape.value_heads;
    linear("delta.qkv", delta_net.channels(), width_);
    linear("delta.gate", delta_net.value_width(), width_);
    add("delta.alpha", TensorRole::kSteering, heads, width_);
    add("delta.beta", TensorRole::kSteering, heads, width_);
    add("delta.taps", TensorRole::kTaps, delta_net.channels(), delta_net.taps);
    add("delta.decay", TensorRole::kDecay, 1, heads);
    add("delta.alpha_bias", TensorRole::kBias, 1, heads);
    norm("delta.head_norm", delta_net.shape.value_dim);
    linear("delta.out", width_, delta_net.value_width());
  }

  void operator()(const ConvolutionSpec& convolution) {
    linear("conv.in", 3 * width_, width_, convolution.bias);
    add("conv.taps", TensorRole::kTaps, width_, convolution.taps);
    if (convolution.bias) add("conv.taps.bias", TensorRole::kBias, 1, width_);
    linear("conv.out", width_, width_, convolution.bias);
  }

 private:
  void list_stack() {
    list_layers();
    block_norm("norm");
  }

  void list_layers() {
    for (const LayerSpec& layer : spec_.layers) {
      ++layer_;
      block_norm("mixer.norm");
      std::visit(*this, layer.mixer);
      if (layer.post_norms) norm("mixer.post_norm", width_);
      list_feed_forward(layer);
      if (spec_.layer_embedding > 0) list_layer_embedding();
    }
    layer_ = -1;
  }

  void list_feed_forward(const LayerSpec& layer) {
    block_norm("ffn.norm");
    if (const DenseSpec& dense = layer.dense; dense.width > 0) {
      if (dense.curve == Curve::kNone) linear("ffn.gate", dense.width, width_, dense.bias);
      linear("ffn.up", dense.width, width_, dense.bias);
      linear("ffn.down", width_, dense.width, dense.bias);
      if (dense.has_share) add("ffn.share", TensorRole::kSteering, 1, width_);
    }
    if (layer.branch_norms) {
      for (const char* kind : {"ffn.dense_post_norm", "ffn.router_norm", "ffn.routed_norm", "ffn.routed_post_norm"}) {
        norm(kind, width_);
      }
    }
    if (layer.post_norms) norm("ffn.post_norm", width_);
    if (layer.scaled) norm("scale", 1);
    if (layer.routed.experts > 0) list_routed(layer.routed);
  }

  void list_layer_embedding() {
    linear("embedding.in", spec_.layer_embedding, width_);
    linear("embedding.gate", spec_.layer_embedding, width_);
    linear("embedding.out", width_, spec_.layer_embedding);
    norm("embedding.post_norm", width_);
  }

  void list_routed(const RoutedSpec& routed) {
    add("ffn.router", TensorRole::kSteering, routed.experts, width_);
    if (routed.bias) add("ffn.router.bias", TensorRole::kBias, 1, routed.experts);
    if (routed.selection_bias) add("ffn.selection_bias", TensorRole::kBias, 1, routed.experts);
    if (routed.expert_scales) norm("ffn.expert_scales", routed.experts);
    for (int expert = 0; expert < routed.experts; ++expert) {
      const auto part = [&](const char* name, TensorRole role, int rows, int cols) {
        tensors_.push_back({fmt::format("{}layers.{}.ffn.experts.{}.{}", prefix_, layer_, expert, name),
                            fmt::format("ffn.experts.{}", name), role, rows, cols, layer_, expert});
      };
      part("gate", TensorRole::kProjection, routed.width, width_);
      part("up", TensorRole::kProjection, routed.width, width_);
      part("down", TensorRole::kProjection, width_, routed.width);
      if (!routed.bias) continue;
      part("gate.bias", TensorRole::kBias, 1, routed.width);
      part("up.bias", TensorRole::kBias, 1, routed.width);
      part("down.bias", TensorRole::kBias, 1, width_);
    }
  }

  void add(const std::string& kind, TensorRole role, int rows, int cols) {
    const std::string name = layer_ < 0 ? kind : fmt::format("layers.{}.{}", layer_, kind);
    tensors_.push_back({prefix_ + name, kind, role, rows, cols, layer_});
  }

  void norm(const std::string& kind, int size) { add(kind, TensorRole::kNorm, 1, size); }

  void layer_norm(const std::string& kind, int size) {
    norm(kind, size);
    add(kind + ".bias", TensorRole::kBias, 1, size);
  }

  void block_norm(const std::string& kind) {
    spec_.norms == NormKind::kRms ? norm(kind, width_) : layer_norm(kind, width_);
  }

  void linear(const std::string& kind, int rows, int cols, bool bias = false) {
    add(kind, TensorRole::kProjection, rows, cols);
    if (bias) add(kind + ".bias", TensorRole::kBias, 1, rows);
    if (layer_ < 0 || !spec_.layers[layer_].clipped) return;
    for (const char* bound : Clip::kSuffixes) add(kind + bound, TensorRole::kBound, 1, 1);
  }

  const ModelSpec& spec_;
  std::string prefix_;
  int width_;
  int layer_ = -1;
  std::vector<TensorSpec> tensors_;
};

}  // namespace

std::vector<TensorSpec> tensors_of(const ModelSpec& spec) { return TensorLister(spec, {}).of_model(); }

std::vector<TensorSpec> tensors_of(const DrafterSpec& spec) {
  if (spec.assistant) return TensorLister(spec.stack, kDrafterPrefix).of_assistant(*spec.assistant);
  std::vector<TensorSpec> tensors = TensorLister(spec.stack, kDrafterPrefix).of_drafter(spec);
  if (spec.weaver) std::ranges::move(tensors_of(*spec.weaver, spec.stack.width), std::back_inserter(tensors));
  return tensors;
}

std::vector<TensorSpec> tensors_of(const WeaverSpec& spec, int target_width) {
  return TensorLister(spec.stack, kWeaverPrefix).of_weaver(spec, target_width);
}

std::vector<TensorSpec> tensors_of(const TowerSpec& tower, const ModelSpec& stack) {
  return TensorLister(stack, {}).of_tower(tower);
}

std::vector<TensorSpec> tensors_of(const EmbedderSpec& spec, int width) {
  std::vector<TensorSpec> tensors;
  const auto add = [&](const char* part, TensorRole role, int rows, int cols) {
    const std::string name = std::string(kScorerPrefix) + part;
    tensors.push_back({name, name, role, rows, cols});
  };
  if (spec.scoring == Scoring::kNone || spec.scoring == Scoring::kYesOrNo) return tensors;
  add("classifier", TensorRole::kHost, spec.scoring == Scoring::kTwoRows ? 2 : 1, width);
  if (spec.scoring != Scoring::kPooler) return tensors;
  add("classifier.bias", TensorRole::kBias, 1, 1);
  add("pooler", TensorRole::kHost, width, width);
  add("pooler.bias", TensorRole::kBias, 1, width);
  return tensors;
}

uint64_t parameter_count(const ModelSpec& spec) {
  uint64_t count = 0;
  for (const TensorSpec& tensor : tensors_of(spec)) count += static_cast<uint64_t>(tensor.rows) * tensor.cols;
  return count;
}

std::optional<MatrixLayout> stored_layout(const TensorSpec& tensor, Encoding quant) {
  if (!tensor.is_matrix()) return std::nullopt;
  return default_layout(tensor.rows, tensor.cols,
                        tensor.role == TensorRole::kSteering ? Encoding::kF16
                        : quant_of(quant) > tensor.narrowest ? tensor.narrowest
                                                             : quant);
}

}  // namespace coppice
