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
    const Buffer& slab = slabs_.emplace_back(backend_.allocate(count * bytes));
    for (size_t i = count; i-- > 0;) spare.push_back(slab.as<std::byte>(i * bytes));
  }
  const auto* page = new DevicePtr<std::byte>(spare.back());
  spare.pop_back();
  return {page, [&spare](const DevicePtr<std::byte>* returned) {
            spare.push_back(*returned);
            delete returned;
          }};
}

}  // namespace coppice
