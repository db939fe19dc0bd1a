#pragma once

#include "backend/cuda/event.h"
#include "backend/cuda/queue.h"
#include "backend/gpu/driver.h"

namespace coppice::cuda {

// Memory, copies and fences on one card. Uploads have a stream of their own.
class Driver final : public gpu::Driver, public Uploads {
 public:
  explicit Driver(const Card& card);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override;

  Queue& queue() { return queue_; }

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* block) override { cudaFree(block); }
  uint64_t free_bytes() const override;
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override;
  std::byte* host_address(std::byte* /*memory*/) const override { return nullptr; }
  void copy_in(std::span<const std::byte> pinned, std::byte* to) override;
  void copy_out(const std::byte* from, std::span<std::byte> pinned) override;
  void zero(std::byte* block, size_t bytes) override;
  void submit() override { queue_.flush(); }
  Fence fence() override { return fences_.record(queue_.flush()); }
  void wait_for(Fence fence) override;
  void wait() override { queue_.wait(); }

  std::shared_ptr<void> pin(std::span<std::byte> pages) override;
  uint64_t start(std::span<const std::byte> from, DevicePtr<std::byte> to) override;
  void finish() override;
  void follow(uint64_t ticket) override { wanted_upload_ = std::max(wanted_upload_, ticket); }
  void await_uploads();  // Holds the kernels from here on back until those that are followed have ended.

 private:
  Queue queue_;
  Events fences_;
  cudaStream_t upload_stream_ = nullptr;
  Events upload_ends_;
  uint64_t wanted_upload_ = 0;
  uint64_t awaited_upload_ = 0;
};

}  // namespace coppice::cuda
