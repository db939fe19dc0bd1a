#pragma once

#include <cstdint>

namespace coppice {

// MurmurHash3's finaliser: a bijection in which every input bit affects every output bit.
constexpr uint64_t mix64(uint64_t value) {
  value = (value ^ (value >> 33)) * 0xFF51AFD7ED558CCDULL;
  value = (value ^ (value >> 33)) * 0xC4CEB9FE1A85EC53ULL;
  return value ^ (value >> 33);
}

// The hash of the sequence that `hash` stands for, followed by `value`.
constexpr uint64_t hash_append(uint64_t hash, uint64_t value) {
  return mix64(hash + (value + 1) * 0x9E3779B97F4A7C15ULL);
}

}  // namespace coppice
