#include "backend/gpu/memory.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/types.h"

namespace coppice::gpu {
namespace {

constexpr size_t kBlockAlignment = 256;
constexpr size_t kCardPageBytes = 2 << 20;  // A card gives a block of more than half that whole pages.

}  // namespace

Memory::~Memory() {
  for (const auto& [bytes, block] : spares_) driver_.release(block);
}

Buffer Memory::allocate(size_t bytes) {
  const bool takes_pages = !unified_ && bytes > kCardPageBytes / 2;
  const size_t size = round_up(std::max<size_t>(bytes, 1), takes_pages ? kCardPageBytes : kBlockAlignment);
  std::byte* block = take(size);
  in_use_ += size;
  return {{block, [this, size](std::byte* released) { release(released, size); }}, bytes};
}

std::byte* Memory::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto spare = spares_.extract(bytes)) {
    spare_bytes_ -= bytes;
    return spare.mapped();
  }
  free_spares(kMostSpareBytes);
  if (std::byte* block = driver_.allocate(bytes)) return block;
  free_spares(0);
  if (std::byte* block = driver_.allocate(bytes)) return block;
  fail(ErrorKind::kOutOfMemory, "the GPU is out of memory: {} MiB more are needed, and {} MiB are free",
       ceil_div<size_t>(bytes, 1 << 20), driver_.free_bytes() >> 20);
}

void Memory::release(std::byte* block, size_t bytes) {
  const std::lock_guard lock(mutex_);
  spares_.emplace(bytes, block);
  spare_bytes_ += bytes;
  in_use_ -= bytes;
}

void Memory::free_spares(uint64_t kept_bytes) {
  if (spare_bytes_ > kept_bytes) driver_.wait();
  while (spare_bytes_ > kept_bytes) {
    const auto largest = spares_.extract(std::prev(spares_.end()));
    mirrors_.erase(mirrors_.lower_bound(largest.mapped()), mirrors_.lower_bound(largest.mapped() + largest.key()));
    spare_bytes_ -= largest.key();
    driver_.release(largest.mapped());
  }
}

std::byte* Memory::mirror(const std::byte* address, size_t bytes) {
  Mirror& mirror = mirrors_[address];
  if (mirror.bytes < bytes) {
    mirror = {};
    mirror = {driver_.allocate_pinned(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
  }
  return mirror.memory.get();
}

}  // namespace coppice::gpu
