#pragma once

#include "backend/cpu/generic/f16_products.h"
#include "backend/host_kv.h"

// Attention over paged KV. A query's scores are put in the order of their positions before anything is summed, so its
// result does not depend on the slots that its ancestors in a tree happen to have.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

inline void turn_head(const AttentionCall& call, int row, float* head) {
  const int pairs = call.rope_pairs;
  const float* turns = call.turns + size_t{2} * pairs * row;
  for (int i = 0; i < pairs; i += kLanes) {
    const Floats a = load_first(head + i, pairs - i);
    const Floats b = load_first(head + pairs + i, pairs - i);
    const Floats cosines = load_first(turns + i, pairs - i);
    const Floats sines = load_first(turns + pairs + i, pairs - i);
    store_first(head + i, a * cosines - b * sines, pairs - i);
    store_first(head + pairs + i, b * cosines + a * sines, pairs - i);
  }
}

COPPICE_INLINE Floats within_f16(Floats values) { return smaller(splat(65504), larger(splat(-65504), values)); }

inline void store_kv(const AttentionCall& call, int kv_head) {
  const int dims = call.head_dim;
  for (int row = 0; row < call.rows; ++row) {
    const int slot = call.places[row].slot;
    uint16_t* page = call.pages[slot / kPageSlots];
    uint16_t* key = page + kv_key_index(dims, kv_head, slot, 0);
    const size_t at = (static_cast<size_t>(row) * call.kv_heads + kv_head) * dims;
    turn_head(call, row, call.keys + at);
    for (int dim = 0; dim < dims; dim += kLanes) {
      uint16_t halves[kLanes];
      store_halves(halves, within_f16(load_first(call.keys + at + dim, dims - dim)));
      for (size_t i = 0; i < kLanes; ++i) key[(dim + i) * kTileRows] = halves[i];
      store_halves(page + kv_value_index(dims, kv_head, slot, dim),
                   within_f16(load_first(call.values + at + dim, dims - dim)));
    }
  }
}

// Turns a query's scores by slot into weights by position, and returns their sum.
inline float weigh_scores(const RowPlace& place, float scale, float* scores) {
  int count = place.shared;
  for (uint64_t bits = place.branch; bits != 0; bits &= bits - 1) {
    scores[count++] = scores[place.shared + __builtin_ctzll(bits)];
  }
  store(scores + count, splat(-__builtin_inff()));
  Floats largest = load<Floats>(scores);
  for (int i = kLanes; i < count; i += kLanes) largest = larger(largest, load<Floats>(scores + i));
  largest = lane_max(largest);
  Floats total{};
  for (int i = 0; i < count; i += kLanes) {
    const Floats weights = exponential((load<Floats>(scores + i) - largest) * scale);
    store(scores + i, weights);
    total += weights;  // The padding adds e^-60 each to a sum of at least 1, which is nothing.
  }
  return lane_sum(total)[0];
}

// Adds the values that a query sees beyond the first `from` slots.
inline void add_own_values(const AttentionCall& call, int kv_head, const RowPlace& place, int from,
                           const float* weights, float* sums) {
  uint64_t bits = place.branch;
  for (int position = from; position < place.shared || bits != 0; ++position) {
    int slot = position;
    if (position >= place.shared) {
      slot = place.shared + __builtin_ctzll(bits);
      bits &= bits - 1;
    }
    const uint16_t* values = call.pages[slot / kPageSlots] + kv_value_index(call.head_dim, kv_head, slot, 0);
    const Floats weight = splat(weights[position]);
    for (unsigned dim = 0; dim < static_cast<unsigned>(call.head_dim); dim += kLanes) {
      const Floats value = load_halves(values + dim / kTileRows * kTileRows * kPageSlots + dim % kTileRows);
      store(sums + dim, multiply_add(value, weight, load<Floats>(sums + dim)));
    }
  }
}

COPPICE_INLINE ptrdiff_t distance(const uint16_t* from, const uint16_t* to) {
  return static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

inline void attend(const AttentionCall& call, int kv_head, int first, int count, float* scratch, size_t score_stride) {
  const int dims = call.head_dim;
  const size_t padded = kv_padded_dim(dims);
  const int group = call.heads / call.kv_heads;
  float* queries = scratch;
  float* sums = queries + count * padded;
  float* scores = sums + count * padded;

  const RowPlace* places[kMaxKernelRows];
  size_t offsets[kMaxKernelRows];
  int slots = 0;            // That any query sees.
  int common = 0x7FFFFFFF;  // That all of them see.
  for (int i = 0; i < count; ++i) {
    const int row = (first + i) / group;
    places[i] = &call.places[row];
    offsets[i] = (static_cast<size_t>(row) * call.heads + kv_head * group + (first + i) % group) * dims;
    std::memcpy(queries + i * padded, call.queries + offsets[i], dims * sizeof(float));
    turn_head(call, row, queries + i * padded);
    slots = larger(slots, places[i]->slot + 1);
    common = smaller(common, places[i]->shared);
  }

  // Each product prefetches what the next one reads: the next page, the first values, or the next head's first keys.
  const auto keys_at = [&](int slot) { return call.pages[slot / kPageSlots] + kv_key_index(dims, kv_head, 0, 0); };
  const auto values_at = [&](int slot) { return keys_at(slot) + kv_half_size(dims); };
  for (int slot = 0; slot < slots; slot += kPageSlots) {
    const uint16_t* next = slot + kPageSlots < slots ? keys_at(slot + kPageSlots) : values_at(0);
    const int tiles = (smaller(kPageSlots, slots - slot) + kTileRows - 1) / kTileRows;
    multiply_f16({keys_at(slot), padded * kTileRows, tiles, dims, distance(keys_at(slot), next), queries, padded, count,
                  scores + slot, score_stride, false});
  }
  float totals[kMaxKernelRows];
  for (int i = 0; i < count; ++i) totals[i] = weigh_scores(*places[i], call.scale, scores + i * score_stride);

  std::memset(sums, 0, count * padded * sizeof(float));
  for (int slot = 0; slot < common; slot += kPageSlots) {
    const uint16_t* next = slot + kPageSlots < slots ? values_at(slot + kPageSlots) : values_at(0) + kv_half_size(dims);
    multiply_f16({values_at(slot), size_t{kPageSlots} * kTileRows, static_cast<int>(padded / kTileRows),
                  smaller(kPageSlots, common - slot), distance(values_at(slot), next), scores + slot, score_stride,
                  count, sums, padded, true});
  }
  for (int i = 0; i < count; ++i) {
    add_own_values(call, kv_head, *places[i], common, scores + i * score_stride, sums + i * padded);
    for (int dim = 0; dim < dims; dim += kLanes) {
      store_first(call.out + offsets[i] + dim, load<Floats>(sums + i * padded + dim) * (1 / totals[i]), dims - dim);
    }
  }
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
