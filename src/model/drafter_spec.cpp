#include "model/drafter_spec.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {

void check_spec(const DrafterSpec& spec, std::string_view origin) {
  const auto within = [&](std::string_view what, int64_t value, int low, int high) {
    if (value >= low && value <= high) return;
    fail(ErrorKind::kCorrupt, "{}: {} is {}, but must be from {} to {}", origin, what, value, low, high);
  };
  const auto check_stack = [&](const ModelSpec& stack, bool cross) {
    check_spec(stack, origin);
    const auto attends = [](const LayerSpec& layer) { return std::holds_alternative<AttentionSpec>(layer.mixer); };
    if (!std::ranges::all_of(stack.layers, attends)) {
      fail(ErrorKind::kCorrupt, "{}: a drafter has a layer that is not attention", origin);
    }
    for (const LayerSpec& layer : stack.layers) {
      const auto& attention = std::get<AttentionSpec>(layer.mixer);
      if (attention.cross == cross && !(cross && (attention.both_ways || attention.window == 1))) continue;
      fail(ErrorKind::kCorrupt, "{}: a layer's attention does not suit this kind of drafter", origin);
    }
    if (stack.has_linked_layers()) {
      fail(ErrorKind::kUnsupported, "{}: a drafter cannot have per-layer embeddings or shared KV", origin);
    }
  };
  check_stack(spec.stack, spec.assistant.has_value());
  if (const auto& assistant = spec.assistant) {
    within("an assistant's block size", spec.block, 0, 0);
    within("the target's width", assistant->target_width, 1, kMaxWidth);
    within("the number of centroids", assistant->clusters, 0, spec.stack.vocab);
    within("the number of active centroids", assistant->active_clusters, std::min(assistant->clusters, 1),
           assistant->clusters);
    if (assistant->clusters > 0 && spec.stack.vocab % assistant->clusters != 0) {
      fail(ErrorKind::kCorrupt, "{}: the vocabulary does not divide evenly among the centroids", origin);
    }
  }
  if (spec.block == 0 && spec.tapped.empty() && !spec.weaver) return;
  within("the block size", spec.block, 2, kMaxDraftBlock);
  within("the mask token", spec.mask_token, 0, spec.stack.vocab - 1);
  within("the number of the target's layers", spec.target_layers, 1, kMaxLayers);
  within("the number of tapped layers", std::ssize(spec.tapped), 1, kMaxDraftTaps);
  for (const int tap : spec.tapped) within("a tapped layer", tap, 0, spec.target_layers - 1);
  if (!spec.weaver) return;
  check_stack(spec.weaver->stack, false);
  within("Weaver's pool size", spec.weaver->pool, 1, kMaxDraftPool);
  within("Weaver's depth", spec.weaver->depth, 1, spec.block - 1);
}

std::vector<int> assistant_sources(const ModelSpec& stack, const ModelSpec& target) {
  std::vector<int> sources;
  for (const LayerSpec& layer : stack.layers) {
    const auto& own = std::get<AttentionSpec>(layer.mixer);
    const auto found = std::find_if(target.layers.rbegin(), target.layers.rend(), [&](const LayerSpec& other) {
      const auto* attention = std::get_if<AttentionSpec>(&other.mixer);
      return attention != nullptr && attention->has_own_kv() && (attention->window > 0) == (own.window > 0);
    });
    const char* kind = own.window > 0 ? "sliding" : "full";
    if (found == target.layers.rend())
      fail(ErrorKind::kInvalidArgument, "it was made for a model with {} attention", kind);
    const auto& theirs = std::get<AttentionSpec>(found->mixer);
    if (own.kv_heads != theirs.kv_heads || own.head_dim != theirs.head_dim) {
      fail(ErrorKind::kInvalidArgument, "it was made for {} attention with {} KV heads of size {}, not {} of size {}",
           kind, own.kv_heads, own.head_dim, theirs.kv_heads, theirs.head_dim);
    }
    if (own.window > theirs.window) {
      fail(ErrorKind::kInvalidArgument, "it was made for a sliding window of {}, not {}", own.window, theirs.window);
    }
    sources.push_back(static_cast<int>(target.layers.rend() - found) - 1);
  }
  return sources;
}

}  // namespace coppice
