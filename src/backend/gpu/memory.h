#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "backend/gpu/driver.h"

namespace coppice::gpu {

// Hands out the GPU's memory and counts it. Queued kernels may still use a block that has been released, so it is kept:
// for reuse by later kernels, or until the queue has drained.
class Memory {
 public:
  static constexpr uint64_t kMostSpareBytes = 64 << 20;  // That are kept and not counted, but for the driver's share.

  Memory(Driver& driver, bool unified) : driver_(driver), unified_(unified) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  Buffer allocate(size_t bytes);  // Its contents are arbitrary. Throws kOutOfMemory.
  uint64_t bytes_in_use() const { return in_use_; }
  // Host memory to copy that address's contents to. It lasts as long as the block does, unless more is asked for.
  std::byte* mirror(const std::byte* address, size_t bytes);

 private:
  struct Mirror {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

  std::byte* take(size_t bytes);
  void release(std::byte* block, size_t bytes);
  void free_spares(uint64_t kept_bytes);

  Driver& driver_;
  bool unified_;
  std::atomic<uint64_t> in_use_ = 0;
  std::mutex mutex_;  // Any thread may release a block.
  std::multimap<size_t, std::byte*> spares_;
  uint64_t spare_bytes_ = 0;
  std::map<const std::byte*, Mirror> mirrors_;
};

}  // namespace coppice::gpu
