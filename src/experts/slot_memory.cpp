#include "experts/slot_memory.h"

#include <algorithm>

namespace coppice {
namespace {

constexpr size_t kSlotSlabBytes = 16 << 20;  // Nearly all of it lies on huge pages.
constexpr size_t kHugePageBytes = 2 << 20;
constexpr int kFewestSlabsInAll = 32;  // So that a small model's cache can give way in small steps too.
constexpr int kPromptSlots = 12;
constexpr double kSystemWatchSeconds = 0.25;

}  // namespace

int SlotMemory::slab_slots(size_t slot_bytes, int most) {
  const int largest = std::max(std::min(static_cast<int>(kSlotSlabBytes / slot_bytes), most / kFewestSlabsInAll), 1);
  // A card hands out whole huge pages, so one slot fewer may leave less unused.
  const auto bytes_each = [&](size_t slots) { return round_up(slots * slot_bytes, kHugePageBytes) / slots; };
  return largest > 1 && bytes_each(largest - 1) < bytes_each(largest) ? largest - 1 : largest;
}

void SlotMemory::add_layer(size_t slot_bytes, int active, int experts) {
  slot_bytes_ = std::max(slot_bytes_, slot_bytes);
  active_ = std::max(active_, active);
  experts_ += experts;
  per_slab_ = slab_slots(slot_bytes_, experts_);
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

int64_t SlotMemory::lendable_bytes() const { return bytes_beyond(std::max(active_, kPromptSlots)); }

int64_t SlotMemory::bytes_beyond(int slots) const {
  return static_cast<int64_t>(allowed_ - other_bytes() - ceil_div(slots, per_slab_) * slab_bytes());
}

int SlotMemory::fitting(uint64_t more) const {
  const int64_t slabs = (bytes_beyond(0) - static_cast<int64_t>(more)) / static_cast<int64_t>(slab_bytes());
  return static_cast<int>(std::clamp<int64_t>(slabs, ceil_div(active_, per_slab_), ceil_div(experts_, per_slab_))) *
         per_slab_;
}

void SlotMemory::resize(int count) {
  while (this->count() > count) slabs_.pop_back();
  while (this->count() < count) {
    Slab slab{backend_.allocate(slab_bytes()), nullptr};
    // Once the system has refused a slab, it is not asked again.
    if (uploads_ != nullptr && (slabs_.empty() || slabs_.back().pin)) {
      slab.pin = uploads_->pin({backend_.host_address(slab.memory.as<std::byte>()), slab_bytes()});
    }
    slabs_.push_back(std::move(slab));
    backend_.wait();  // Slots are filled from outside the queue, where the slab is yet to be zeroed.
  }
}

}  // namespace coppice
