#include "model/blocks/kv_cache.h"

#include <algorithm>

namespace coppice {

KvPages KvCache::reserve(int first, int end) {
  const size_t count = ceil_div(end, kPageSlots);
  pages_.resize(std::max(pages_.size(), count));
  for (size_t index = first / kPageSlots; index < count; ++index) {
    if (pages_[index].use_count() == 1) continue;
    table_is_stale_ = true;
    auto page = pool_.take(backend_.kv_page_bytes(shape_));
    if (pages_[index]) backend_.copy_kv_page(shape_, *pages_[index], *page);
    pages_[index] = std::move(page);
  }
  return pages();
}

KvPages KvCache::pages() {
  if (table_is_stale_) {
    std::vector<DevicePtr<std::byte>> addresses(pages_.size());
    std::ranges::transform(pages_, addresses.begin(),
                           [](const PagePool::Page& page) { return page ? *page : DevicePtr<std::byte>{}; });
    table_.assign(backend_, addresses);
    table_is_stale_ = false;
  }
  return {shape_, table_.data()};
}

void KvCache::drop(int from_page, int position) {
  for (int index = from_page; index < first_page(position); ++index) pages_[index].reset();
}

void KvCache::commit(int length, std::span<const int> path) {
  // Otherwise the nodes already stand in their slots.
  if (path.back() >= std::ssize(path)) backend_.compact_kv(reserve(length, length + path.back() + 1), length, path);
  drop(first_page(length), length + static_cast<int>(path.size()));
}

bool KvCache::can_truncate(int length) const {
  return std::all_of(pages_.begin() + first_page(length), pages_.begin() + ceil_div(length, kPageSlots),
                     [](const PagePool::Page& page) { return page != nullptr; });
}

void KvCache::truncate(int length) { pages_.resize(ceil_div(length, kPageSlots)); }

void KvCache::list_pages(int length, StatePages& pages) {
  if (pages_.empty()) reserve(first_page(length) * kPageSlots, length);
  for (int index = first_page(length); index < length / kPageSlots; ++index) {
    (window_ == 0 ? pages.lasting[index] : pages.passing)
        .push_back({&backend_, *pages_[index], backend_.kv_page_bytes(shape_)});
  }
}

std::unique_ptr<MixerState> KvCache::snapshot() const {
  auto copy = std::make_unique<KvCache>(backend_, pool_, shape_, window_);
  copy->pages_ = pages_;
  return copy;
}

}  // namespace coppice
