#include "backend/vulkan/driver.h"

#include "base/error.h"

namespace coppice::vulkan {
namespace {

Address as_address(const std::byte* memory) { return reinterpret_cast<uintptr_t>(memory); }

}  // namespace

Driver::Driver(std::shared_ptr<Context> context, bool unified)
    : context_(std::move(context)),
      unified_(unified),
      own_(*context_, unified ? Place::kShared : Place::kCard),
      pinned_(*context_, Place::kPinned),
      uploads_(*context_, Context::Lane::kUploads, false),
      queue_(*context_, !unified) {}

std::byte* Driver::allocate(size_t bytes) { return device_pointer<std::byte>(own_.allocate(bytes)).address; }

void Driver::release(std::byte* block) { own_.release(as_address(block)); }

std::shared_ptr<std::byte> Driver::allocate_pinned(size_t bytes) {
  const Address block = pinned_.allocate(bytes);
  if (block == 0) fail(ErrorKind::kOutOfMemory, "cannot pin {} bytes of memory for the GPU", bytes);
  return {pinned_.find(block).host(), [this, block](std::byte* /*host*/) { pinned_.release(block); }};
}

std::byte* Driver::host_address(std::byte* memory) const {
  return unified_ ? own_.find(as_address(memory)).host() : nullptr;
}

// A shader makes the queue's copies, since a driver may have to drain it to turn to another engine.
void Driver::copy_in(std::span<const std::byte> pinned, std::byte* to) {
  queue_.copy(address_of_pinned(pinned.data()), as_address(to), pinned.size());
}

void Driver::copy_out(const std::byte* from, std::span<std::byte> pinned) {
  if (!pinned.empty()) queue_.copy(as_address(from), address_of_pinned(pinned.data()), pinned.size());
}

void Driver::zero(std::byte* block, size_t bytes) { queue_.zero(as_address(block), bytes); }

std::shared_ptr<void> Driver::pin(std::span<std::byte> pages) {
  const Address block = pinned_.adopt(pages);
  if (block == 0) return nullptr;
  return {pages.data(), [this, block](void* /*host*/) { pinned_.release(block); }};
}

Heap::Location Driver::upload_source(std::span<const std::byte> from) {
  if (const Heap::Location pinned = pinned_.find(from.data()); pinned.allocation != nullptr) return pinned;
  Bounce& bounce = bounces_.at(uploads_.submitted() % bounces_.size());
  uploads_.wait_for(bounce.ticket);
  if (bounce.bytes < from.size()) bounce = {allocate_pinned(from.size()), from.size()};
  bounce.ticket = uploads_.submitted() + 1;
  std::ranges::copy(from, bounce.memory.get());
  return pinned_.find(bounce.memory.get());
}

uint64_t Driver::start(std::span<const std::byte> from, DevicePtr<std::byte> to) {
  const Heap::Location source = upload_source(from);
  const Heap::Location target = own_.find(address_of(to));
  VkCommandBuffer commands = uploads_.commands();
  // An earlier upload to that slot may not have been waited for.
  const VkMemoryBarrier in_turn{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
                                VK_ACCESS_TRANSFER_WRITE_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &in_turn, 0,
                       nullptr, 0, nullptr);
  const VkBufferCopy region{source.offset, target.offset, from.size()};
  vkCmdCopyBuffer(commands, source.allocation->buffer(), target.allocation->buffer(), 1, &region);
  return uploads_.submit();
}

void Driver::follow(uint64_t ticket) {
  if (ticket <= followed_) return;
  followed_ = ticket;
  queue_.start_after(uploads_.point(ticket));
}

}  // namespace coppice::vulkan
