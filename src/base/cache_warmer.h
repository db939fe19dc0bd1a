#pragma once

#include <array>
#include <cstddef>

namespace coppice {

// Memory that a thread expects to read soon. It need no longer exist, since it is only ever prefetched.
struct CacheWarmer {
  std::array<const std::byte*, 2> streams{};  // Each is null, or has `bytes` to go.
  ptrdiff_t bytes = 0;

  // Brings a few more lines into L2, in about the time of a PAUSE. False once none are left.
  bool step() {
    constexpr int kLineBytes = 64;
    constexpr int kStepBytes = 4 * kLineBytes;
    if (bytes <= 0) return false;
    for (const std::byte*& next : streams) {
      if (next == nullptr) continue;
      for (int i = 0; i < kStepBytes; i += kLineBytes) __builtin_prefetch(next + i, 0, 2);
      next += kStepBytes;
    }
    bytes -= kStepBytes;
    return true;
  }
};

}  // namespace coppice
