#include "backend/vulkan/heap.h"

#include "base/types.h"

namespace coppice::vulkan {
namespace {

constexpr size_t kSmallAlignment = 256;
constexpr size_t kMostSmallBytes = Heap::kSharedBytes / 8;

// The last entry at or below the key, or the end.
template <class Map, class Key>
auto floor_entry(Map& map, const Key& key) {
  const auto above = map.upper_bound(key);
  return above == map.begin() ? map.end() : std::prev(above);
}

}  // namespace

Address Heap::allocate(size_t bytes) {
  if (bytes > kMostSmallBytes) return add(Allocation::make(context_, bytes, place_), SIZE_MAX);
  bytes = round_up(std::max<size_t>(bytes, 1), kSmallAlignment);
  for (auto& [address, entry] : entries_) {
    size_t gap = 0;
    for (const auto& [start, end] : entry.blocks) {
      if (start - gap >= bytes) break;
      gap = end;
    }
    if (gap > kSharedBytes - bytes) continue;
    entry.blocks.emplace(gap, gap + bytes);
    return address + gap;
  }
  return add(Allocation::make(context_, kSharedBytes, place_), bytes);
}

Address Heap::adopt(std::span<std::byte> pages) { return add(Allocation::import(context_, pages), SIZE_MAX); }

Address Heap::add(std::unique_ptr<Allocation> allocation, size_t block_bytes) {
  if (!allocation) return 0;
  const Address address = allocation->address();
  if (allocation->host() != nullptr) by_host_.emplace(allocation->host(), allocation.get());
  entries_.emplace(address, Entry{std::move(allocation), {{0, block_bytes}}});
  return address;
}

void Heap::release(Address block) {
  const auto entry = floor_entry(entries_, block);
  entry->second.blocks.erase(block - entry->first);
  if (!entry->second.blocks.empty()) return;
  by_host_.erase(entry->second.allocation->host());
  entries_.erase(entry);
}

Heap::Location Heap::find(Address address) const {
  const auto entry = floor_entry(entries_, address);
  if (entry == entries_.end() || address - entry->first >= entry->second.allocation->size()) return {};
  return {entry->second.allocation.get(), address - entry->first};
}

Heap::Location Heap::find(const std::byte* host) const {
  const auto entry = floor_entry(by_host_, host);
  if (entry == by_host_.end() || static_cast<size_t>(host - entry->first) >= entry->second->size()) return {};
  return {entry->second, static_cast<size_t>(host - entry->first)};
}

}  // namespace coppice::vulkan
