#pragma once

#include <xxhash.h>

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
