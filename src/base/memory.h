#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace coppice {

// Hands out the memory of weights, KV and scratch, and counts it. It must outlive what it hands out.
class Allocator {
 public:
  // Sizes are rounded up to this even where pages are larger, so that a plan made in bytes holds on every system.
  static constexpr size_t kCountedUnit = 4096;

  struct Release {
    Allocator* owner;
    size_t size;
    void operator()(std::byte* data) const;
  };
  using Block = std::unique_ptr<std::byte, Release>;

  // Zeroed and page-aligned, on huge pages where the size and the system allow. Throws kOutOfMemory.
  Block allocate(size_t size);
  uint64_t bytes_in_use() const { return in_use_; }

 private:
  std::atomic<uint64_t> in_use_ = 0;
};

}  // namespace coppice
