#pragma once

#include <xxhash.h>
// Builds of xxHash that have this header use the widest vectors that the CPU has, which keeps loading quick.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <cstdint>
#include <span>
#include <string_view>

namespace coppice {

// XXH3: finds damage, not forgery.
inline uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

inline uint64_t checksum(std::string_view text, uint64_t seed = 0) {
  return checksum(std::as_bytes(std::span(text)), seed);
}

}  // namespace coppice
