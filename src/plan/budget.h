#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/device.h"

namespace coppice {

// What the user allows, within what the machine and any container do, or with no limit (0) what is free.
inline uint64_t host_budget(uint64_t limit, const DeviceInfo& host) {
  return limit > 0 ? std::min(limit, host.memory_bytes) : host.free_bytes;
}

// A GPU has no swap, so what other programs hold is never part of it.
inline uint64_t gpu_budget(uint64_t limit, const DeviceInfo& gpu) {
  return limit > 0 ? std::min(limit, gpu.free_bytes) : gpu.free_bytes;
}

// The part of a server's budget that is kept for requests, and so is its engines' `reserved`.
constexpr uint64_t request_share(uint64_t budget) {
  return std::clamp(budget / 32, uint64_t{48} << 20, uint64_t{512} << 20);
}

// Cached texts that share their pages still have a list of tokens and page tables each, so they have these limits too.
constexpr size_t kMostCachedTexts = 128;
constexpr size_t most_cached_tokens(size_t context) {
  return std::clamp(size_t{256} << 10, 16 * context, kMostCachedTexts * context);
}

}  // namespace coppice
