#pragma once

#include <functional>
#include <map>
#include <vector>

#include "backend/backend.h"

namespace coppice {

// Cuts pages of KV and recurrent state from slabs large enough for huge pages, and takes them back. It must outlive
// them. A page's contents are arbitrary.
class PagePool {
 public:
  explicit PagePool(Backend& backend) : backend_(backend) {}

  using Page = std::shared_ptr<const DevicePtr<std::byte>>;
  Page take(size_t bytes);
  void trim();  // Frees the slabs that have no page in use.
  uint64_t used_bytes() const { return used_bytes_; }
  // Rather than grow past `bytes`, it calls `reclaim` to have pages given back, for as long as that returns true.
  void limit(uint64_t bytes, std::function<bool()> reclaim);

 private:
  Backend& backend_;
  uint64_t bytes_ = 0;
  uint64_t used_bytes_ = 0;
  uint64_t limit_ = 0;
  std::function<bool()> reclaim_;
  std::vector<std::pair<Buffer, size_t>> slabs_;              // With the size of its pages.
  std::map<size_t, std::vector<DevicePtr<std::byte>>> free_;  // By size.
};

}  // namespace coppice
