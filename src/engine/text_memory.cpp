#include "engine/text_memory.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/numbers.h"

namespace coppice {

StateBytes StateBytes::operator+(const StateBytes& other) const {
  StateBytes sum;
  std::ranges::transform(stages, other.stages, sum.stages.begin(), std::plus());
  return sum;
}

bool StateBytes::exceeds(const StateBytes& other) const {
  return !std::ranges::equal(stages, other.stages, std::less_equal());
}

TextMemory::TextMemory(Model& target, const DraftModel* draft, const MemoryPlan& plan,
                       const std::function<bool()>& reclaim)
    : target_(target), draft_(draft), context_(plan.context), reclaim_(reclaim) {
  for (size_t i = 0; i < target.stage_count(); ++i) {
    const PoolPlan& pool = i == 0 && plan.host_part ? *plan.host_part : plan;
    text_room_.stages.at(i) = pool.text_room;
    cache_room_.stages.at(i) = pool.cache_room;
    target.stage(i).pages().limit(pool.text_room, reclaim);
  }
}

TextMemory::~TextMemory() {
  for (size_t i = 0; i < target_.stage_count(); ++i) target_.stage(i).pages().limit(0, {});
}

StateBytes TextMemory::of_text(size_t tokens) const {
  const int held = std::min(static_cast<int>(tokens), context_) + TokenTree::kMaxNodes;
  StateBytes bytes;
  for (size_t i = 0; i < target_.stage_count(); ++i)
    bytes.stages.at(i) = target_.stage(i).footprint().state_bytes(held);
  if (draft_ != nullptr) bytes.stages.at(target_.stage_count() - 1) += draft_->state_bytes(held);
  return bytes;
}

StateBytes TextMemory::used() const {
  StateBytes bytes;
  for (size_t i = 0; i < target_.stage_count(); ++i) bytes.stages.at(i) = target_.stage(i).pages().used_bytes();
  return bytes;
}

uint64_t TextMemory::used_bytes() const {
  const StateBytes bytes = used();
  return std::reduce(bytes.stages.begin(), bytes.stages.end());
}

void TextMemory::lend(uint64_t bytes) {
  const uint64_t room = text_room_.stages.at(target_.stage_count() - 1);
  while (target_.pages().used_bytes() + bytes > room) {
    if (reclaim_()) continue;
    fail(ErrorKind::kOutOfMemory,
         "the picture needs {} of memory, and {} is left: use a smaller picture, a lower --image-tokens or more memory",
         format_size(bytes), format_size(room - std::min(room, target_.pages().used_bytes())));
  }
  trim();
}

void TextMemory::trim() {
  for (size_t i = 0; i < target_.stage_count(); ++i) target_.stage(i).pages().trim();
}

}  // namespace coppice
