#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/row_place.h"
#include "format/tiles.h"

namespace coppice {

// A page of KV in host memory holds, for each head, its keys and then its values. Both are tiles of f16 or int8, so
// attention is two matrix products: the keys' tiles have a row per slot, and the values' tiles a row per dimension.
// After all the heads' int8 codes come, for each head, its keys' scales and then its values'.
// All of this has internal linkage, so that each instruction set's kernels compile their own copy.

static constexpr size_t kv_padded_dim(int head_dim) { return (head_dim + kTileRows - 1) / kTileRows * kTileRows; }

// The elements in one head's keys, or in its values.
static constexpr size_t kv_half_size(int head_dim) { return kv_padded_dim(head_dim) * kPageSlots; }

static constexpr size_t kv_key_index(int head_dim, int head, int slot, int dim) {
  const size_t tile = slot % kPageSlots / kTileRows;
  return kv_half_size(head_dim) * 2 * head + (tile * kv_padded_dim(head_dim) + dim) * kTileRows + slot % kTileRows;
}

static constexpr size_t kv_value_index(int head_dim, int head, int slot, int dim) {
  const size_t tile = dim / kTileRows;
  return kv_half_size(head_dim) * (2 * head + 1) + (tile * kPageSlots + slot % kPageSlots) * kTileRows +
         dim % kTileRows;
}

// Counts floats from the start of a page of int8.
static constexpr size_t kv_scale_index(int head_dim, int heads, int head, bool of_value, int slot) {
  const size_t row = 2 * head + (of_value ? 1 : 0);
  return kv_half_size(head_dim) * 2 * heads / sizeof(float) + row * kPageSlots + slot % kPageSlots;
}

// A DeltaNet state in host memory is, for each value head, strips of this many value dimensions by all key dimensions.
constexpr int kStripCols = 32;

static constexpr size_t delta_head_size(int key_dim, int value_dim) {
  return static_cast<size_t>((value_dim + kStripCols - 1) / kStripCols) * kStripCols * key_dim;
}

}  // namespace coppice
