#include "backend/vulkan/allocation.h"

#include "base/types.h"

namespace coppice::vulkan {
namespace {

constexpr auto kHostPages = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
constexpr VkMemoryPropertyFlags kOnCard = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// Drivers list their faster types first. The host reads memory that is not cached very slowly.
int memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t types, Place place) {
  const VkMemoryPropertyFlags needed = place == Place::kCard ? kOnCard : kMappable;
  for (const auto wanted : {place == Place::kCard ? needed : needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, needed}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((types >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
        return static_cast<int>(type);
      }
    }
  }
  return -1;
}

}  // namespace

std::unique_ptr<Allocation> Allocation::make(Context& context, size_t bytes, Place place) {
  if (bytes > context.adapter().largest_allocation) return nullptr;
  if (const size_t alignment = context.adapter().import_alignment; place == Place::kShared && alignment > 0) {
    static Allocator allocator;
    const size_t size = round_up(bytes, alignment);
    Allocator::Block pages = allocator.allocate(size);
    if (auto imported = import(context, {pages.get(), size})) {
      imported->pages_ = std::move(pages);
      return imported;
    }
  }
  auto made = std::make_unique<Allocation>(context);
  if (!made->bind_memory(made->create_buffer(bytes, false), place, nullptr)) return nullptr;
  if (place == Place::kCard) return made;
  void* mapped = nullptr;
  if (vkMapMemory(context.device(), made->memory_, 0, VK_WHOLE_SIZE, 0, &mapped) != VK_SUCCESS) return nullptr;
  made->host_ = static_cast<std::byte*>(mapped);
  return made;
}

std::unique_ptr<Allocation> Allocation::import(Context& context, std::span<std::byte> pages) {
  const size_t alignment = context.adapter().import_alignment;
  if (alignment == 0 || (reinterpret_cast<uintptr_t>(pages.data()) | pages.size()) % alignment != 0) return nullptr;
  auto usable = typed<VkMemoryHostPointerPropertiesEXT>(VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT);
  if (vkGetMemoryHostPointerPropertiesEXT(context.device(), kHostPages, pages.data(), &usable) != VK_SUCCESS) {
    return nullptr;
  }
  auto made = std::make_unique<Allocation>(context);
  const uint32_t types = made->create_buffer(pages.size(), true) & usable.memoryTypeBits;
  VkImportMemoryHostPointerInfoEXT info{VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr, kHostPages,
                                        pages.data()};
  if (made->needed_bytes_ != pages.size() || !made->bind_memory(types, Place::kShared, &info)) return nullptr;
  made->host_ = pages.data();
  return made;
}

Allocation::~Allocation() {
  vkDestroyBuffer(context_.device(), buffer_, nullptr);
  vkFreeMemory(context_.device(), memory_, nullptr);
}

uint32_t Allocation::create_buffer(size_t bytes, bool is_imported) {
  VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr, kHostPages};
  auto info = typed<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, is_imported ? &external : nullptr);
  info.size = size_ = bytes;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  const std::span<const uint32_t> families = context_.families();
  info.sharingMode = families.size() > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE;
  info.queueFamilyIndexCount = families.size();
  info.pQueueFamilyIndices = families.data();
  VkBuffer buffer = VK_NULL_HANDLE;
  if (vkCreateBuffer(context_.device(), &info, nullptr, &buffer) != VK_SUCCESS) return 0;
  buffer_ = buffer;
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(context_.device(), buffer_, &needs);
  needed_bytes_ = needs.size;
  return needs.memoryTypeBits;
}

bool Allocation::bind_memory(uint32_t types, Place place, void* import_info) {
  const int type = memory_type(context_.memory(), types, place);
  if (type < 0) return false;
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, import_info,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT, 0};
  const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needed_bytes_,
                                  static_cast<uint32_t>(type)};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  if (vkAllocateMemory(context_.device(), &info, nullptr, &memory) != VK_SUCCESS) return false;
  memory_ = memory;
  if (vkBindBufferMemory(context_.device(), buffer_, memory_, 0) != VK_SUCCESS) return false;
  const VkBufferDeviceAddressInfo whole{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer_};
  address_ = vkGetBufferDeviceAddress(context_.device(), &whole);
  return true;
}

}  // namespace coppice::vulkan
