#pragma once

#include <map>

#include "backend/vulkan/allocation.h"

namespace coppice::vulkan {

// Hands out blocks of one kind of memory, and finds the allocation that any address lies in. A driver may grant only a
// few thousand allocations, so small blocks share them.
class Heap {
 public:
  static constexpr size_t kSharedBytes = 2 << 20;  // In an allocation for small blocks.

  struct Location {
    const Allocation* allocation = nullptr;  // Null if the heap has no such address.
    size_t offset = 0;

    Address address() const { return allocation->address() + offset; }
    std::byte* host() const { return allocation->host() + offset; }
  };

  Heap(Context& context, Place place) : context_(context), place_(place) {}

  Address allocate(size_t bytes);             // 0 if there is no room.
  Address adopt(std::span<std::byte> pages);  // Makes a block of the caller's own pages. 0 if the driver refuses.
  void release(Address block);

  Location find(Address address) const;
  Location find(const std::byte* host) const;

 private:
  struct Entry {
    std::unique_ptr<Allocation> allocation;
    std::map<size_t, size_t> blocks;  // Their starts and ends.
  };

  Address add(std::unique_ptr<Allocation> allocation, size_t block_bytes);

  Context& context_;
  Place place_;
  std::map<Address, Entry> entries_;
  std::map<const std::byte*, const Allocation*> by_host_;
};

}  // namespace coppice::vulkan
