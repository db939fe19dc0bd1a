#pragma once

#include "backend/vulkan/context.h"
#include "base/memory.h"

namespace coppice::vulkan {

enum class Place : uint8_t {
  kCard,    // Which the host cannot reach.
  kPinned,  // The driver's pages of RAM.
  kShared,  // This process's own pages, which a disk can fill directly, if the device can use those. Otherwise kPinned.
};

// One allocation of the driver's, with a buffer that covers it.
class Allocation {
 public:
  // Both give null if the driver refuses.
  static std::unique_ptr<Allocation> make(Context& context, size_t bytes, Place place);
  static std::unique_ptr<Allocation> import(Context& context, std::span<std::byte> pages);

  explicit Allocation(Context& context) : context_(context) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  VkBuffer buffer() const { return buffer_; }
  Address address() const { return address_; }
  std::byte* host() const { return host_; }  // Null on a card.
  size_t size() const { return size_; }

 private:
  // These return the types of memory that will do, a bit each, and whether any of them was granted.
  uint32_t create_buffer(size_t bytes, bool is_imported);
  bool bind_memory(uint32_t types, Place place, void* import_info);

  Context& context_;
  Allocator::Block pages_{nullptr, {}};
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  Address address_ = 0;
  std::byte* host_ = nullptr;
  size_t size_ = 0;
  size_t needed_bytes_ = 0;
};

}  // namespace coppice::vulkan
