#include "experts/slot_memory.h"

#include <algorithm>

namespace coppice {
namespace {

constexpr size_t kSlotSlabBytes = 16 << 20;  // Nearly all of it lies on huge pages.
constexpr int kFewestSlabsInAll = 32;        // So that a small model's cache can give way in small steps too.
constexpr double kSystemWatchSeconds = 0.25;

}  // namespace

int SlotMemory::slab_slots(size_t slot_bytes, int most) {
  return std::max(std::min(static_cast<int>(kSlotSlabBytes / slot_bytes), most / kFewestSlabsInAll), 1);
}

void SlotMemory::shape(size_t slot_bytes, int fewest, int most) {
  slot_bytes_ = slot_bytes;
  per_slab_ = slab_slots(slot_bytes, most);
  fewest_slabs_ = ceil_div(fewest, per_slab_);
  most_slabs_ = ceil_div(most, per_slab_);
}

void SlotMemory::watch_system() {
  if (!spare_ || (since_watched_ && since_watched_->seconds() < kSystemWatchSeconds)) return;
  since_watched_.emplace();
  const int64_t spare = spare_();
  // Slabs come back only with one to spare, so that they do not come and go with the system's small changes.
  const int64_t change = spare < 0 ? spare : std::max(spare - static_cast<int64_t>(slab_bytes()), int64_t{0});
  const int64_t possible = std::max(static_cast<int64_t>(backend_.bytes_in_use()) + change, int64_t{0});
  allowed_ = std::min<uint64_t>(limit_, possible);
}

int64_t SlotMemory::lendable_bytes(int kept) const {
  return static_cast<int64_t>(allowed_ - other_bytes() - ceil_div(kept, per_slab_) * slab_bytes());
}

int SlotMemory::fitting(uint64_t more) const {
  const int64_t slabs = (lendable_bytes(0) - static_cast<int64_t>(more)) / static_cast<int64_t>(slab_bytes());
  return static_cast<int>(std::clamp(slabs, fewest_slabs_, most_slabs_)) * per_slab_;
}

void SlotMemory::resize(int count) {
  while (this->count() > count) slabs_.pop_back();
  while (this->count() < count) {
    Buffer slab = backend_.allocate(slab_bytes());
    slabs_.push_back(std::move(slab));
  }
}

}  // namespace coppice
