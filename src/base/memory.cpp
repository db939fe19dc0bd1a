#include "base/memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/platform.h"
#include "base/types.h"

namespace coppice {

Allocator::Block Allocator::allocate(size_t size) {
  size = round_up(std::max<size_t>(size, 1), kCountedUnit);
  std::byte* data = platform::map_pages(size);
  if (data == nullptr) {
    fail(ErrorKind::kOutOfMemory, "out of memory: cannot get {} MiB on top of the {} MiB in use",
         ceil_div(size, size_t{1} << 20), bytes_in_use() >> 20);
  }
  in_use_ += size;
  return {data, Release{this, size}};
}

void Allocator::Release::operator()(std::byte* data) const {
  platform::unmap_pages(data, size);
  owner->in_use_ -= size;
}

}  // namespace coppice
