#pragma once

#include "backend/backend.h"

namespace coppice::gpu {

// The little that GpuBackend needs of a GPU's own interface. Copies and fills are queued, in order with the kernels.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::byte* allocate(size_t bytes) = 0;  // Null if there is no room.
  virtual void release(std::byte* block) = 0;     // Nothing queued uses it.
  virtual uint64_t free_bytes() const = 0;
  // Host memory that queued work can reach. Throws kOutOfMemory if the system refuses it.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) = 0;
  virtual std::byte* host_address(std::byte* memory) const = 0;  // As Backend::host_address.

  virtual void copy_in(std::span<const std::byte> pinned, std::byte* to) = 0;
  virtual void copy_out(const std::byte* from, std::span<std::byte> pinned) = 0;
  virtual void zero(std::byte* block, size_t bytes) = 0;  // A new block, which anything queued may have been using.

  // As Backend's.
  virtual void submit() = 0;
  virtual Fence fence() = 0;
  virtual void wait_for(Fence fence) = 0;
  virtual void wait() = 0;
};

}  // namespace coppice::gpu
