#include "model/blocks/page_pool.h"

#include <algorithm>

namespace coppice {

PagePool::Page PagePool::take(size_t bytes) {
  constexpr size_t kSlabBytes = 4 << 20;
  constexpr size_t kAlignment = 256;
  bytes = round_up(std::max<size_t>(bytes, 1), kAlignment);
  auto& spare = free_[bytes];
  if (spare.empty()) {
    const size_t count = ceil_div(kSlabBytes, bytes);
    const Buffer& slab = slabs_.emplace_back(backend_.allocate(count * bytes), bytes).first;
    for (size_t i = count; i-- > 0;) spare.push_back(slab.as<std::byte>(i * bytes));
  }
  const auto* page = new DevicePtr<std::byte>(spare.back());
  spare.pop_back();
  return {page, [&spare](const DevicePtr<std::byte>* returned) {
            spare.push_back(*returned);
            delete returned;
          }};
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
    return true;
  });
}

uint64_t PagePool::bytes() const {
  uint64_t total = 0;
  for (const auto& [slab, page_bytes] : slabs_) total += slab.size();
  return total;
}

}  // namespace coppice
