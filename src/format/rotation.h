#pragma once

#include <cstdint>
#include <span>

namespace coppice {

// Flips the columns whose bit in `signs` is set, then applies an orthonormal Hadamard transform to each run of 32.
// Rotating both weights and inputs leaves their product unchanged, and spreads an outlier over its group.
// The length must be a multiple of 64.
void rotate(std::span<float> values, uint64_t signs);
void unrotate(std::span<float> values, uint64_t signs);

constexpr float kHadamardScale = 0.17677669529663687F;  // 1 / sqrt(32)

}  // namespace coppice
