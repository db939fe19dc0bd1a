#include "model/blocks/page_pool.h"

#include <algorithm>

namespace coppice {

PagePool::Page PagePool::take(size_t bytes) {
  constexpr size_t kSlabBytes = 4 << 20;
  constexpr size_t kAlignment = 256;
  bytes = round_up(std::max<size_t>(bytes, 1), kAlignment);
  auto& spare = free_[bytes];
  const size_t count = ceil_div(kSlabBytes, bytes);
  const auto is_full = [&] { return reclaim_ && spare.empty() && bytes_ + count * bytes > limit_; };
  while (is_full()) {
    trim();
    if (!is_full() || !reclaim_()) break;
  }
  if (spare.empty()) {
    const Buffer& slab = slabs_.emplace_back(backend_.allocate(count * bytes), bytes).first;
    for (size_t i = count; i-- > 0;) spare.push_back(slab.as<std::byte>(i * bytes));
    bytes_ += slab.size();
  }
  const auto* page = new DevicePtr<std::byte>(spare.back());
  spare.pop_back();
  used_bytes_ += bytes;
  return {page, [this, &spare, bytes](const DevicePtr<std::byte>* returned) {
            spare.push_back(*returned);
            used_bytes_ -= bytes;
            delete returned;
          }};
}

void PagePool::limit(uint64_t bytes, std::function<bool()> reclaim) {
  limit_ = bytes;
  reclaim_ = std::move(reclaim);
}

void PagePool::trim() {
  std::erase_if(slabs_, [&](const std::pair<Buffer, size_t>& entry) {
    const Buffer& slab = entry.first;
    auto& spare = free_[entry.second];
    const auto is_inside = [&](DevicePtr<std::byte> page) {
      return !std::less()(page.address, slab.as<std::byte>().address) &&
             std::less()(page.address, slab.as<std::byte>(slab.size()).address);
    };
    if (std::ranges::count_if(spare, is_inside) * entry.second < slab.size()) return false;
    std::erase_if(spare, is_inside);
    bytes_ -= slab.size();
    return true;
  });
}

}  // namespace coppice
