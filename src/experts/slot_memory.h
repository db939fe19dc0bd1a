#pragma once

#include <functional>
#include <vector>

#include "backend/backend.h"
#include "base/system.h"

namespace coppice {

// The memory of the experts' slots, in slabs: whatever the backend's other uses leave of a limit, and of the system's
// memory.
class SlotMemory {
 public:
  using Spare = std::function<int64_t()>;  // As spare_memory.

  // With `uploads`, the slabs are pinned for those, as far as the system allows.
  SlotMemory(Backend& backend, uint64_t limit, Spare spare, Uploads* uploads = nullptr)
      : backend_(backend), uploads_(uploads), limit_(limit), allowed_(limit), spare_(std::move(spare)) {}

  // Before any slot exists. However short memory is, the slots for a token's `active` experts stay.
  void add_layer(size_t slot_bytes, int active, int experts);
  size_t slot_bytes() const { return slot_bytes_; }
  bool holds_all() const { return count() >= experts_; }
  // How many slots go into a slab.
  static int slab_slots(size_t slot_bytes, int most);

  int count() const { return static_cast<int>(slabs_.size()) * per_slab_; }
  DevicePtr<std::byte> at(int slot) const {
    return slabs_[slot / per_slab_].memory.as<std::byte>(slot % per_slab_ * slot_bytes_);
  }

  // Asks the system how much it can spare, unless it did so a moment ago.
  void watch_system();
  // The slots that would fit once `more` bytes had gone elsewhere.
  int fitting(uint64_t more) const;
  void resize(int count);
  int64_t lendable_bytes() const;  // To a prompt, which needs few slots.

 private:
  struct Slab {
    Buffer memory;
    std::shared_ptr<void> pin;
  };

  int64_t bytes_beyond(int slots) const;
  uint64_t other_bytes() const { return backend_.bytes_in_use() - slabs_.size() * slab_bytes(); }
  uint64_t slab_bytes() const { return per_slab_ * slot_bytes_; }

  Backend& backend_;
  Uploads* uploads_;
  uint64_t limit_;
  uint64_t allowed_;  // Less than the limit while the system is short.
  Spare spare_;
  std::optional<Stopwatch> since_watched_;
  size_t slot_bytes_ = 0;
  int per_slab_ = 1;
  int active_ = 0;
  int experts_ = 0;
  std::vector<Slab> slabs_;
};

}  // namespace coppice
