#pragma once

#include "model/blocks/block.h"

namespace coppice {

// A state of fixed size that each token replaces, and that so cannot be rewound. A prompt works on a second copy until
// it is kept, and snapshots share a copy until either side moves on.
class CarriedState {
 public:
  CarriedState(Backend& backend, PagePool& pool, size_t bytes) : backend_(backend), pool_(pool), bytes_(bytes) {}

  // What to read, and where the next state goes; they may be the same. A tree has no next state.
  struct Move {
    DevicePtr<const std::byte> from;
    DevicePtr<std::byte> to;
  };

  Move pass(const Segment& segment) {
    if (!segment.is_prompt) return {current(), {}};
    if (segment.first_node > 0) return {*prompted_, *prompted_};
    prompted_ = pool_.take(bytes_);
    return {current(), *prompted_};
  }

  Move commit() {
    const DevicePtr<const std::byte> from = current();
    if (kept_.use_count() > 1) kept_ = pool_.take(bytes_);
    return {from, *kept_};
  }

  void keep_prompt() { kept_ = std::move(prompted_); }
  void clear() { kept_ = prompted_ = nullptr; }
  void share_with(CarriedState& other) const { other.kept_ = kept_; }
  void list_page(StatePages& pages) {
    current();
    pages.passing.push_back({&backend_, *kept_, bytes_});
  }

 private:
  DevicePtr<const std::byte> current() {
    if (!kept_) {
      kept_ = pool_.take(bytes_);
      backend_.clear(kept_->as<float>(), bytes_ / sizeof(float));
    }
    return *kept_;
  }

  Backend& backend_;
  PagePool& pool_;
  size_t bytes_;
  PagePool::Page kept_;  // Null stands for zeros.
  PagePool::Page prompted_;
};

}  // namespace coppice
