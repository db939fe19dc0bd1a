#pragma once

#include "backend/cpu/generic/vectors.h"
#include "backend/host_kv.h"

// Normalises and turns heads, and writes keys and values into their pages.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

constexpr int kMostHeadDims = 1024;

constexpr int kHeadsAhead = 4;

// One head's rows lie too far apart for the processor to foresee.
COPPICE_INLINE void prefetch_head(const Attention& call, const float* head) {
  for (int i = 0; i < call.cache.shape.head_dim; i += kTileRows) __builtin_prefetch(head + i);
}

// Copies a head, padded with zeros to whole vectors. With `normalize` the weights may be null.
inline void load_head(const Attention& call, const float* from, bool normalize, const float* weights, float* head) {
  const int dims = call.cache.shape.head_dim;
  const float scale = normalize ? rms_scale(from, dims, call.epsilon) : 1;
  for (int i = 0; i < dims; i += kLanes) {
    const Floats values = load_first(from + i, dims - i) * scale;
    store(head + i, weights == nullptr ? values : values * load_first(weights + i, dims - i));
  }
}

inline void load_turned_head(const Attention& call, int row, const float* from, const float* norm, float* head) {
  load_head(call, from, norm != nullptr, norm, head);
  const int pairs = call.rope_pairs;
  const float* cos_sin = call.cos_sin.address + size_t{2} * pairs * row;
  for (int i = 0; i < pairs; i += kLanes) {
    const Floats a = load_first(head + i, pairs - i);
    const Floats b = load_first(head + pairs + i, pairs - i);
    const Floats cosines = load_first(cos_sin + i, pairs - i);
    const Floats sines = load_first(cos_sin + pairs + i, pairs - i);
    store_first(head + i, a * cosines - b * sines, pairs - i);
    store_first(head + pairs + i, b * cosines + a * sines, pairs - i);
  }
}

template <class Element>
COPPICE_INLINE Element* kv_page(const Attention& call, int slot) {
  return reinterpret_cast<Element*>(call.cache.table.address[slot / kPageSlots].address);
}

COPPICE_INLINE float* kv_scale(const Attention& call, int kv_head, bool of_value, int slot) {
  const KvShape& shape = call.cache.shape;
  return kv_page<float>(call, slot) + kv_scale_index(shape.head_dim, shape.heads, kv_head, of_value, slot);
}

// These two give the scale of what they wrote.
inline float narrow_head(const float* head, int dims, uint16_t* out) {
  for (int i = 0; i < dims; i += kLanes) {
    store_halves(out + i, smaller(splat(65504), larger(splat(-65504), load<Floats>(head + i))));
  }
  return 1;
}

inline float narrow_head(const float* head, int dims, int8_t* out) {
  Floats magnitudes = splat(1e-30F);
  for (int i = 0; i < dims; i += kLanes) magnitudes = larger(magnitudes, Floats(load<Ints>(head + i) & 0x7FFFFFFF));
  const float largest = lane_max(magnitudes)[0];
  for (int i = 0; i < dims; i += kLanes) {
    const auto codes = Ints(load<Floats>(head + i) * (127 / largest) + kRounder);
    for (int lane = 0; lane < kLanes; ++lane) out[i + lane] = static_cast<int8_t>(codes[lane]);
  }
  return largest / 127;
}

template <class Element>
void store_rows(const Attention& call, int kv_head) {
  const int dims = call.cache.shape.head_dim;
  float head[kMostHeadDims];
  Element narrow[kMostHeadDims];
  for (int row = 0; row < call.rows; ++row) {
    const int slot = call.places.address[row].slot;
    auto* page = kv_page<Element>(call, slot);
    const size_t at = (static_cast<size_t>(row) * call.cache.shape.heads + kv_head) * dims;
    if (row + kHeadsAhead < call.rows) {
      const size_t ahead = at + size_t{kHeadsAhead} * call.cache.shape.heads * dims;
      prefetch_head(call, call.keys.address + ahead);
      prefetch_head(call, call.values.address + ahead);
    }
    load_turned_head(call, row, call.keys.address + at, call.key_norm.address, head);
    const float key_scale = narrow_head(head, dims, narrow);
    Element* key = page + kv_key_index(dims, kv_head, slot, 0);
    for (ptrdiff_t dim = 0; dim < dims; ++dim) key[dim * kTileRows] = narrow[dim];

    load_head(call, call.values.address + at, call.value_norm, nullptr, head);
    const float value_scale = narrow_head(head, dims, narrow);
    for (int dim = 0; dim < dims; dim += kLanes) {
      std::memcpy(page + kv_value_index(dims, kv_head, slot, dim), narrow + dim, kLanes * sizeof(Element));
    }
    if constexpr (sizeof(Element) == 1) {
      *kv_scale(call, kv_head, false, slot) = key_scale;
      *kv_scale(call, kv_head, true, slot) = value_scale;
    }
  }
}

inline void store_kv(const Attention& call, int kv_head) {
  (call.cache.shape.type == KvType::kF16 ? store_rows<uint16_t> : store_rows<int8_t>)(call, kv_head);
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
