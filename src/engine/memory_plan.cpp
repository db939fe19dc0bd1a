#include "engine/memory_plan.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

// The program, its tokenizer, the drafters' tables and a pass's scratch.
constexpr uint64_t kOverheadBytes = uint64_t{96} << 20;
constexpr int kShortestPlannedContext = 256;

[[noreturn]] void refuse_budget(uint64_t budget, uint64_t needed, std::string_view purpose) {
  fail(ErrorKind::kOutOfMemory, "a memory limit of {} MiB is too small: {} takes {} MiB", budget >> 20, purpose,
       ceil_div(needed, uint64_t{1} << 20));
}

}  // namespace

void check_weights_fit(uint64_t weight_bytes, uint64_t budget) {
  if (budget != 0 && weight_bytes + kOverheadBytes > budget) {
    refuse_budget(budget, weight_bytes + kOverheadBytes, "even with no text, the model");
  }
}

int plan_context(std::span<const Model* const> models, int wanted, uint64_t budget) {
  const int longest = models.front()->spec().context;
  if (wanted < 0 || wanted > longest) {
    fail(ErrorKind::kInvalidArgument, "the window must be from 1 to the model's {} tokens, not {}", longest, wanted);
  }
  const auto bytes = [&](int context) {
    uint64_t total = kOverheadBytes;
    for (const Model* model : models) {
      total += model->weight_bytes() + model->state_bytes(context + TokenTree::kMaxNodes);
    }
    return total;
  };
  const auto fits = [&](int context) { return budget == 0 || bytes(context) <= budget; };

  int context = wanted > 0 ? wanted : std::min(longest, kShortestPlannedContext);
  if (!fits(context)) refuse_budget(budget, bytes(context), fmt::format("a window of {} tokens", context));
  for (int stride = kMaxContext; wanted == 0 && stride > 0; stride /= 2) {
    if (context + stride <= longest && fits(context + stride)) context += stride;
  }
  return context;
}

}  // namespace coppice
