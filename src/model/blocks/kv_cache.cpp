#include "model/blocks/kv_cache.h"

#include <algorithm>

namespace coppice {

PagePool::Page PagePool::take(size_t bytes) {
  constexpr size_t kSlabBytes = 4 << 20;
  auto& spare = free_[bytes];
  if (spare.empty()) {
    const size_t count = std::max<size_t>(kSlabBytes / bytes, 1);
    const Buffer& slab = slabs_.emplace_back(backend_.allocate(std::max(kSlabBytes, bytes)));
    for (size_t i = count; i-- > 0;) spare.push_back(slab.as<std::byte>(i * bytes));
  }
  const auto* page = new DevicePtr<std::byte>(spare.back());
  spare.pop_back();
  return {page, [&spare](const DevicePtr<std::byte>* returned) {
            spare.push_back(*returned);
            delete returned;
          }};
}

void KvCache::reserve(int length, int end) {
  for (size_t index = length / kPageSlots; index < static_cast<size_t>(ceil_div(end, kPageSlots)); ++index) {
    if (index < pages_.size() && pages_[index].use_count() == 1) continue;
    table_is_stale_ = true;
    auto page = pool_.take(backend_.kv_page_bytes(shape_));
    if (index == pages_.size()) {
      pages_.push_back(std::move(page));
    } else {
      backend_.copy_kv_page(shape_, *pages_[index], *page);
      pages_[index] = std::move(page);
    }
  }
  if (!table_is_stale_) return;
  std::vector<DevicePtr<std::byte>> addresses(pages_.size());
  std::ranges::transform(pages_, addresses.begin(), [](const PagePool::Page& page) { return *page; });
  table_.assign(backend_, addresses);
  table_is_stale_ = false;
}

void KvCache::commit(int length, std::span<const int> path) {
  if (path.back() == std::ssize(path) - 1) return;  // The nodes already stand in their slots.
  reserve(length, length + path.back() + 1);
  backend_.compact_kv(pages(), length, path);
}

void KvCache::truncate(int length) { pages_.resize(ceil_div(length, kPageSlots)); }

std::unique_ptr<MixerState> KvCache::snapshot() const {
  auto copy = std::make_unique<KvCache>(backend_, pool_, shape_);
  copy->pages_ = pages_;
  return copy;
}

}  // namespace coppice
