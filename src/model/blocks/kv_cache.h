#pragma once

#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// One layer's keys and values for one sequence. Snapshots share pages until either side writes to them. Under a sliding
// window, slots still count from the start of the text, and the pages that have slid out are given back.
class KvCache final : public MixerState {
 public:
  KvCache(Backend& backend, PagePool& pool, const KvShape& shape, int window)
      : backend_(backend), pool_(pool), shape_(shape), window_(window) {}

  // Makes the slots from `first` to `end` ready to be written.
  KvPages reserve(int first, int end);
  KvPages pages();  // As they are, to be read.
  // Gives back the pages that a prompt, passed at `length`, has itself added and left behind on its way to `end`.
  void drop_passed(int length, int end) { drop(ceil_div(length, kPageSlots), end); }

  void commit(int length, std::span<const int> path) override;
  void keep_prompt(int length) override { drop(0, length); }
  bool can_truncate(int length) const override;
  void truncate(int length) override;
  void trim(int length) override { truncate(length); }
  std::unique_ptr<MixerState> snapshot() const override;
  void list_pages(int length, StatePages& pages) override;

 private:
  // The first page that the token at `position` sees.
  int first_page(int position) const { return window_ == 0 ? 0 : std::max(position + 1 - window_, 0) / kPageSlots; }
  void drop(int from_page, int position);

  Backend& backend_;
  PagePool& pool_;
  KvShape shape_;
  int window_;
  std::vector<PagePool::Page> pages_;
  GrowingArray<DevicePtr<std::byte>> table_;
  bool table_is_stale_ = true;
};

}  // namespace coppice
