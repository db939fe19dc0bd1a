#pragma once

#include "backend/gpu/driver.h"
#include "backend/vulkan/heap.h"
#include "backend/vulkan/queue.h"

namespace coppice::vulkan {

// Memory, copies and fences for one backend. A block's address is the one that shaders use.
class Driver final : public gpu::Driver, public Uploads {
 public:
  Driver(std::shared_ptr<Context> context, bool unified);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override = default;

  Context& context() const { return *context_; }
  Queue& queue() { return queue_; }
  Address address_of_pinned(const std::byte* pinned) const { return pinned_.find(pinned).address(); }

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* block) override;
  uint64_t free_bytes() const override { return context_->free_bytes(); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override;
  std::byte* host_address(std::byte* memory) const override;
  void copy_in(std::span<const std::byte> pinned, std::byte* to) override;
  void copy_out(const std::byte* from, std::span<std::byte> pinned) override;
  void zero(std::byte* block, size_t bytes) override;
  void submit() override { queue_.flush(); }
  Fence fence() override { return queue_.flush(); }
  void wait_for(Fence fence) override { queue_.wait_for(fence); }
  void wait() override { queue_.wait_for(queue_.flush()); }

  std::shared_ptr<void> pin(std::span<std::byte> pages) override;
  uint64_t start(std::span<const std::byte> from, DevicePtr<std::byte> to) override;
  void finish() override { uploads_.wait_for(uploads_.submitted()); }
  void follow(uint64_t ticket) override;

 private:
  // Where the copy engine can read those bytes.
  Heap::Location upload_source(std::span<const std::byte> from);

  std::shared_ptr<Context> context_;
  bool unified_;
  Heap own_;
  Heap pinned_;

  // Bytes that are not pinned go through these in turn.
  struct Bounce {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    uint64_t ticket = 0;
  };
  std::array<Bounce, 2> bounces_;
  uint64_t followed_ = 0;

  // These end first, and wait for their work.
  Timeline uploads_;
  Queue queue_;
};

}  // namespace coppice::vulkan
