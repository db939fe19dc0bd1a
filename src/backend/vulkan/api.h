#pragma once

#include <volk.h>

#include <algorithm>
#include <string_view>
#include <vector>

// Vulkan's functions, which volk finds at run time, and a few helpers for calling them.
namespace coppice::vulkan {

// Throws kOutOfMemory or kIo for an error. `action` ends "the GPU failed while ...".
void check(VkResult result, const char* action);

// A structure of zeros, but for its type and the next in its chain.
template <class Structure>
Structure typed(VkStructureType type, void* next = nullptr) {
  Structure structure{};
  structure.sType = type;
  structure.pNext = next;
  return structure;
}

template <class Head, class Link>
void prepend(Head& chain, Link& link) {
  link.pNext = const_cast<void*>(static_cast<const void*>(chain.pNext));
  chain.pNext = &link;
}

// Calls list(leading..., &count, items) for the count, and then for the items.
template <class Item, class List, class... Leading>
std::vector<Item> listed(List list, Leading... leading) {
  uint32_t count = 0;
  list(leading..., &count, nullptr);
  std::vector<Item> items(count);
  if (count > 0) list(leading..., &count, items.data());
  items.resize(count);
  return items;
}

inline bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& extension) { return extension.extensionName == name; });
}

}  // namespace coppice::vulkan
