#pragma once

#include "backend/cpu/generic/f16_products.h"
#include "backend/cpu/generic/rotated_outputs.h"

// Runs a Product over some of its tiles, and applies the bias, the gate and the residual while they are in cache.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

// At f16 or with output signs, fills out[rows][tiles].
inline void multiply_tiles(const Product& product, const KernelMatrix& matrix, int first, int tiles, TileRow* out) {
  if (matrix.output_signs != nullptr) return multiply_rotated_tiles(product, matrix, first, out);
  const std::byte* start = matrix.tiles + first * product.tile_bytes;
  if (product.encoding != Encoding::kF16) return multiply_int8_tiles(product, start, tiles, out);
  // Slices of 128 columns stay in L1 while each batch of rows uses them, and the next slice is fetched meanwhile.
  constexpr int kSlice = 2 * kBlockCols;
  const int cols = product.blocks * kBlockCols;
  for (int col = 0; col < cols; col += kSlice) {
    multiply_f16<uint16_t>({reinterpret_cast<const uint16_t*>(start) + static_cast<size_t>(col) * kTileRows,
                            product.tile_bytes / sizeof(uint16_t), tiles, smaller(kSlice, cols - col),
                            2 * sizeof(F16Block), static_cast<const float*>(product.input) + col,
                            static_cast<size_t>(cols), product.rows, reinterpret_cast<float*>(out),
                            static_cast<size_t>(tiles) * kTileRows, col > 0});
  }
}

inline void multiply(const Product& product, int first_tile, int end_tile) {
  TileRow results[kMaxKernelRows * kF16PanelTiles];
  TileRow gates[kMaxKernelRows * kF16PanelTiles];
  const bool gated = product.gate.tiles != nullptr;
  const bool f16 = product.encoding == Encoding::kF16;
  const int int8_tiles = product.matrix.output_signs != nullptr ? kGroupTiles : kInt8Tiles;
  for (int tile = first_tile, tiles = 0; tile < end_tile; tile += tiles) {
    tiles = smaller(f16 ? kF16PanelTiles : int8_tiles, end_tile - tile);
    const int stride = f16 ? tiles : int8_tiles;
    // The rows' lines of output lie far apart, and another core has often just read them.
    for (int row = 0; row < product.rows; ++row) {
      for (ptrdiff_t i = 0; i < int8_tiles; ++i)
        __builtin_prefetch(product.targets[row].out + (tile + i) * kTileRows, 1);
    }
    if (gated) multiply_tiles(product, product.gate, tile, tiles, gates);
    multiply_tiles(product, product.matrix, tile, tiles, results);
    for (int i = 0; i < tiles * kParts; ++i) {
      const int output = tile * kTileRows + i * kLanes;
      const int left = product.outputs - output;
      if (left <= 0) break;
      const Floats bias = product.matrix.bias != nullptr ? load_first(product.matrix.bias + output, left) : Floats{};
      const Floats gate_bias = product.gate.bias != nullptr ? load_first(product.gate.bias + output, left) : Floats{};
      for (int row = 0; row < product.rows; ++row) {
        float* out = product.targets[row].out + output;
        Floats value = (results[row * stride + i / kParts][i % kParts] + bias) * product.targets[row].scale;
        if (gated)
          value = gated_value(product.activation, gates[row * stride + i / kParts][i % kParts] + gate_bias, value);
        if (product.cap != 0) value = (sigmoid(value * (2 / product.cap)) - 0.5F) * (2 * product.cap);
        if (product.accumulate) value += load_first(out, left);
        store_first(out, value, left);
      }
    }
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
