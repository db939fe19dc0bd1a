#pragma once

#include <cstdint>
#include <span>

namespace coppice::gpu {

// A tree's nodes as kernels take them: a bit each.
inline uint64_t path_bits(std::span<const int> path) {
  uint64_t bits = 0;
  for (const int node : path) bits |= uint64_t{1} << node;
  return bits;
}

}  // namespace coppice::gpu
