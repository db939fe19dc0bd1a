#include "model/drafter_spec.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {

void check_spec(const DrafterSpec& spec, std::string_view origin) {
  const auto within = [&](std::string_view what, int64_t value, int low, int high) {
    if (value >= low && value <= high) return;
    fail(ErrorKind::kCorrupt, "{}: {} is {}, but must be from {} to {}", origin, what, value, low, high);
  };
  const auto check_stack = [&](const ModelSpec& stack) {
    check_spec(stack, origin);
    const auto attends = [](const LayerSpec& layer) { return std::holds_alternative<AttentionSpec>(layer.mixer); };
    if (!std::ranges::all_of(stack.layers, attends)) {
      fail(ErrorKind::kCorrupt, "{}: a drafter has a layer that is not attention", origin);
    }
    if (stack.has_linked_layers()) {
      fail(ErrorKind::kUnsupported, "{}: a drafter cannot have per-layer embeddings or shared KV", origin);
    }
  };
  check_stack(spec.stack);
  if (spec.block == 0 && spec.taps.empty() && !spec.weaver) return;
  within("the block size", spec.block, 2, kMaxDraftBlock);
  within("the mask token", spec.mask_token, 0, spec.stack.vocab - 1);
  within("the number of the target's layers", spec.target_layers, 1, kMaxLayers);
  within("the number of tapped layers", std::ssize(spec.taps), 1, kMaxDraftTaps);
  for (const int tap : spec.taps) within("a tapped layer", tap, 0, spec.target_layers - 1);
  if (!spec.weaver) return;
  check_stack(spec.weaver->stack);
  within("Weaver's pool size", spec.weaver->pool, 1, kMaxDraftPool);
  within("Weaver's depth", spec.weaver->depth, 1, spec.block - 1);
}

}  // namespace coppice
