#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "base/cache_warmer.h"

namespace coppice {

// One thread's memory of which weights it went on to after each product. Passes repeat their products in order, so it
// can fetch the next ones while it waits for the other threads.
class alignas(128) ReadAhead {
 public:
  // True the first time that it is asked about each loop.
  bool begins(uint64_t loop) { return std::exchange(loop_, loop) != loop; }

  // The thread's part of the product of `matrix` starts with `own`.
  void note(const std::byte* matrix, const CacheWarmer& own) {
    if (last_ != nullptr) *last_ = own;
    if (followers_.size() > kMostMatrices) followers_.clear();
    last_ = &followers_[matrix];
  }

  CacheWarmer expected() const { return last_ != nullptr ? *last_ : CacheWarmer{}; }

 private:
  static constexpr size_t kMostMatrices = 1024;  // More than a model and its drafter have. A tower's come and go.

  std::unordered_map<const std::byte*, CacheWarmer> followers_;
  CacheWarmer* last_ = nullptr;
  uint64_t loop_ = 0;
};

}  // namespace coppice
