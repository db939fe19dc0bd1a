#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "format/matrix.h"

namespace coppice {

constexpr float kHadamardScale = 0.17677669529663687F;  // 1 / sqrt(32)

// Flips the columns whose bit in `signs` is set, then applies an orthonormal Hadamard transform to each run of 32.
// Rotating both weights and inputs leaves their product unchanged, and spreads an outlier over its group.
// The length must be a multiple of 64.
void rotate(std::span<float> values, uint64_t signs);
void unrotate(std::span<float> values, uint64_t signs);

// What each column of a block is multiplied by before the butterflies: its sign over sqrt(32).
std::array<float, kBlockCols> rotation_factors(uint64_t signs);

}  // namespace coppice
