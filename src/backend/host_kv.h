#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/row_place.h"
#include "format/tiles.h"

namespace coppice {

// A page of KV in host memory holds, for each head, its keys and then its values. Both are f16 tiles, so attention is
// two matrix products: the keys' tiles have a row per slot, and the values' tiles a row per dimension.
// All of this has internal linkage, so that each instruction set's kernels compile their own copy.

static constexpr size_t kv_padded_dim(int head_dim) { return (head_dim + kTileRows - 1) / kTileRows * kTileRows; }

// The f16 elements in one head's keys, or in its values.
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

}  // namespace coppice
