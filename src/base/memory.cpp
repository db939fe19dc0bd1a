#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/platform.h"
#include "base/types.h"

namespace coppice {

Allocator::Block Allocator::allocate(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  size = round_up(std::max<size_t>(size, 1), kCountedUnit);
  const size_t paged = round_up(size, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, paged + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    fail(ErrorKind::kOutOfMemory, "out of memory: cannot get {} MiB on top of the {} MiB in use",
         ceil_div(size, size_t{1} << 20), bytes_in_use() >> 20);
  }
  auto* data = static_cast<std::byte*>(mapped);
  if (slack > 0) {
    const size_t head = -reinterpret_cast<uintptr_t>(data) % kHugePage;
    if (head > 0) munmap(data, head);
    data += head;
    munmap(data + paged, slack - head);
    platform::prefer_huge_pages(data, size);
  }
  in_use_ += size;
  return {data, Release{this, size}};
}

void Allocator::Release::operator()(std::byte* data) const {
  munmap(data, size);
  owner->in_use_ -= size;
}

}  // namespace coppice
