#pragma once

#include <map>
#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// Cuts pages of KV from slabs large enough for huge pages, and takes them back. It must outlive them.
class PagePool {
 public:
  explicit PagePool(Backend& backend) : backend_(backend) {}

  using Page = std::shared_ptr<const DevicePtr<std::byte>>;
  Page take(size_t bytes);

 private:
  Backend& backend_;
  std::vector<Buffer> slabs_;
  std::map<size_t, std::vector<DevicePtr<std::byte>>> free_;  // By size.
};

// One layer's keys and values for one sequence. Snapshots share pages until either side writes to them.
class KvCache final : public MixerState {
 public:
  KvCache(Backend& backend, PagePool& pool, const KvShape& shape) : backend_(backend), pool_(pool), shape_(shape) {}

  KvPages pages() const { return {shape_, table_.data()}; }

  void reserve(int length, int end) override;
  void commit(int length, std::span<const int> path) override;
  void truncate(int length) override;
  std::unique_ptr<MixerState> snapshot() const override;

 private:
  Backend& backend_;
  PagePool& pool_;
  KvShape shape_;
  std::vector<PagePool::Page> pages_;
  GrowingArray<DevicePtr<std::byte>> table_;
  bool table_is_stale_ = true;
};

}  // namespace coppice
