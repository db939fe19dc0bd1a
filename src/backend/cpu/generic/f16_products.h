#pragma once

#include "backend/cpu/generic/vectors.h"

// Tiles of f16, or of an 8-bit KV cache's codes, times f32 rows: for f16 weights and both halves of attention. Each
// result is one chain of multiply-adds in column order, so it is the same however rows and columns are cut into calls.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kF16Rows = 6;
constexpr int kF16Sums = COPPICE_F16_SUMS;  // Registers to spend on sums.

COPPICE_INLINE Floats widen(const uint16_t* from) { return load_halves(from); }
COPPICE_INLINE Floats widen(const int8_t* from) { return load_bytes(from); }

template <class Element>
struct F16Product {
  const Element* tiles;
  size_t tile_stride;  // All strides count elements.
  int tile_count;
  int cols;
  ptrdiff_t ahead;  // Bytes from each weight to one that will be needed soon.
  const float* in;
  size_t in_stride;
  int rows;
  float* out;  // Each row has 16 results a tile.
  size_t out_stride;
  bool resume;  // Continue the sums in `out`.
};

template <int Rows, int Tiles, class Element>
COPPICE_INLINE void multiply_f16_panel(const F16Product<Element>& job, const Element* tiles, const float* in,
                                       float* out) {
  constexpr size_t kWidth = size_t{Tiles} * kParts;
  Floats sums[Rows][kWidth];
  COPPICE_UNROLL
  for (size_t row = 0; row < Rows; ++row) {
    COPPICE_UNROLL
    for (size_t i = 0; i < kWidth; ++i) {
      sums[row][i] = job.resume ? load<Floats>(out + row * job.out_stride + i * kLanes) : Floats{};
    }
  }
  for (int col = 0; col < job.cols; ++col, tiles += kTileRows) {
    Floats weights[kWidth];
    COPPICE_UNROLL
    for (size_t i = 0; i < kWidth; ++i) {
      const Element* from = tiles + i / kParts * job.tile_stride + i % kParts * kLanes;
      if (i % kParts == 0) __builtin_prefetch(reinterpret_cast<const char*>(from) + job.ahead);
      weights[i] = widen(from);
    }
    COPPICE_UNROLL
    for (size_t row = 0; row < Rows; ++row) {
      const Floats value = splat(in[row * job.in_stride + col]);
      COPPICE_UNROLL
      for (size_t i = 0; i < kWidth; ++i) sums[row][i] = multiply_add(weights[i], value, sums[row][i]);
    }
  }
  COPPICE_UNROLL
  for (size_t row = 0; row < Rows; ++row) {
    COPPICE_UNROLL
    for (size_t i = 0; i < kWidth; ++i) store(out + row * job.out_stride + i * kLanes, sums[row][i]);
  }
}

template <int Rows, class Element>
[[gnu::noinline]] void multiply_f16_rows(const F16Product<Element>& job, const float* in, float* out) {
  constexpr int kFit = kF16Sums / ((Rows + 1) * kParts);
  constexpr int kTiles = kFit >= 4 ? 4 : kFit >= 2 ? 2 : 1;
  size_t tile = 0;
  const size_t end = job.tile_count;
  for (; tile + kTiles <= end; tile += kTiles) {
    multiply_f16_panel<Rows, kTiles>(job, job.tiles + tile * job.tile_stride, in, out + tile * kTileRows);
  }
  for (; tile < end; ++tile) {
    multiply_f16_panel<Rows, 1>(job, job.tiles + tile * job.tile_stride, in, out + tile * kTileRows);
  }
}

template <class Element>
void multiply_f16(const F16Product<Element>& job) {
  for (int row = 0, batches = (job.rows + kF16Rows - 1) / kF16Rows; batches > 0; --batches) {
    const int size = batches == 1 ? job.rows - row : (job.rows - row) / batches;
    with_count<kF16Rows>(size, [&]<int Rows>(Count<Rows>) {
      multiply_f16_rows<Rows>(job, job.in + row * job.in_stride, job.out + row * job.out_stride);
    });
    row += size;
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
