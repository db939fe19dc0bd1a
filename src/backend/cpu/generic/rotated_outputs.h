#pragma once

#include "backend/cpu/generic/inputs.h"
#include "format/rotation.h"

// Products of matrices that have output signs, whose tiles are taken a group of 32 rows at a time.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

// Fills out[rows][kInt8Tiles]; `out` has room for an even number of rows. An instruction set includes int8_products.h
// or has its own.
inline void multiply_int8_tiles(const Product& product, const std::byte* tile, int tiles, TileRow* out);

// Fills out[rows][kGroupTiles].
inline void multiply_rotated_tiles(const Product& product, const KernelMatrix& matrix, int first, TileRow* out) {
  constexpr int kRuns = kGroupTiles / kInt8Tiles;
  constexpr int kRunVectors = kInt8Tiles * kParts;
  TileRow runs[kRuns][kMaxKernelRows * kInt8Tiles];
  for (int run = 0; run < kRuns; ++run) {
    multiply_int8_tiles(product, matrix.tiles + (first + run * kInt8Tiles) * product.tile_bytes, kInt8Tiles, runs[run]);
  }
  const float* signs = matrix.output_signs + static_cast<ptrdiff_t>(first) * kTileRows;
  for (int row = 0; row < product.rows; ++row) {
    Floats group[kRuns * kRunVectors];
    COPPICE_UNROLL
    for (int i = 0; i < kRuns * kRunVectors; ++i) {
      group[i] = runs[i / kRunVectors][row * kInt8Tiles + i % kRunVectors / kParts][i % kParts];
    }
    hadamard(group);
    COPPICE_UNROLL
    for (int i = 0; i < kRuns * kRunVectors; ++i) {
      const Floats factors = load<Floats>(signs + static_cast<ptrdiff_t>(i) * kLanes) * kHadamardScale;
      out[row * kGroupTiles + i / kParts][i % kParts] = group[i] * factors;
    }
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
