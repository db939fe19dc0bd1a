#pragma once

#include "backend/cpu/generic/f16_products.h"
#include "backend/cpu/generic/kv_store.h"

// Attention over paged KV. A query's scores are put in the order of their positions before anything is summed, so its
// result does not depend on the slots that its ancestors in a tree happen to have. Scores start at a page, `base`, and
// a position before a query's window weighs exactly 0, so neither does it depend on the other queries' windows.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

COPPICE_INLINE int first_seen(const Attention& call, const RowPlace& place) {
  return call.window == 0 ? 0 : larger(0, place.shared + __builtin_popcountll(place.branch) - call.window);
}

// Turns a query's scores by slot into weights by position, and returns their sum with its head's sink.
inline float weigh_scores(const Attention& call, const RowPlace& place, int head, int base, float* scores) {
  const int shared = place.shared - base;
  int count = shared;
  for (uint64_t bits = place.branch; bits != 0; bits &= bits - 1) {
    scores[count++] = scores[shared + __builtin_ctzll(bits)];
  }
  const int first = first_seen(call, place) - base;
  const int start = first / kLanes * kLanes;
  for (int i = start; i < first; ++i) scores[i] = -__builtin_inff();
  store(scores + count, splat(-__builtin_inff()));
  Floats largest = load<Floats>(scores + start);
  for (int i = start + kLanes; i < count; i += kLanes) largest = larger(largest, load<Floats>(scores + i));
  largest = lane_max(largest);
  Floats total{};
  for (int i = start; i < count; i += kLanes) {
    const Floats weights = exponential((load<Floats>(scores + i) - largest) * call.scale);
    store(scores + i, weights);
    total += weights;  // The padding adds e^-60 each to a sum of at least 1, which is nothing.
  }
  std::memset(scores, 0, first * sizeof(float));
  total = lane_sum(total);
  if (call.sinks.address != nullptr) total += exponential(call.sinks.address[head] - largest * call.scale);
  return total[0];
}

// Multiplies up to a page of each query's scores or weights by the scales of an 8-bit cache.
inline void apply_kv_scales(const float* scales, int slots, float* scores, int count, size_t stride) {
  for (int query = 0; query < count; ++query, scores += stride) {
    for (int i = 0; i < slots; i += kLanes) {
      store_first(scores + i, load_first(scores + i, slots - i) * load_first(scales + i, slots - i), slots - i);
    }
  }
}

// Adds the values that a query sees beyond the first `from` slots. `weights` starts at that position.
template <class Element>
void add_own_values(const Attention& call, int kv_head, const RowPlace& place, int from, const float* weights,
                    float* sums) {
  const int dims = call.cache.shape.head_dim;
  uint64_t bits = place.branch;
  for (int position = from; position < place.shared || bits != 0; ++position) {
    int slot = position;
    if (position >= place.shared) {
      slot = place.shared + __builtin_ctzll(bits);
      bits &= bits - 1;
    }
    const Element* values = kv_page<Element>(call, slot) + kv_value_index(dims, kv_head, slot, 0);
    Floats weight = splat(weights[position - from]);
    if constexpr (sizeof(Element) == 1) weight *= *kv_scale(call, kv_head, true, slot);
    for (unsigned dim = 0; dim < static_cast<unsigned>(dims); dim += kLanes) {
      const Floats value = widen(values + dim / kTileRows * kTileRows * kPageSlots + dim % kTileRows);
      store(sums + dim, multiply_add(value, weight, load<Floats>(sums + dim)));
    }
  }
}

COPPICE_INLINE ptrdiff_t distance(const void* from, const void* to) {
  return static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

inline void write_attended(const Attention& call, size_t at, const float* sums, float total) {
  const int dims = call.cache.shape.head_dim;
  for (int dim = 0; dim < dims; dim += kLanes) {
    Floats result = load<Floats>(sums + dim) * (1 / total);
    if (call.gated) result *= sigmoid(load_first(call.queries.address + 2 * at + dims + dim, dims - dim));
    store_first(call.out.address + at + dim, result, dims - dim);
  }
}

template <class Element>
void attend_pages(const Attention& call, int kv_head, int first, int count, float* scratch, size_t score_stride) {
  constexpr bool kScaled = sizeof(Element) == 1;
  const int dims = call.cache.shape.head_dim;
  const size_t padded = kv_padded_dim(dims);
  const int group = call.heads / call.cache.shape.heads;
  float* queries = scratch;
  float* sums = queries + count * padded;
  float* scores = sums + count * padded;

  const RowPlace* places[kMaxKernelRows];
  size_t offsets[kMaxKernelRows];
  int slots = 0;            // That any query sees,
  int base = 0x7FFFFFFF;    // from this one on.
  int common = 0x7FFFFFFF;  // Below this, slots and positions are the same for all of them.
  for (int i = 0; i < count; ++i) {
    const int row = (first + i) / group;
    places[i] = &call.places.address[row];
    offsets[i] = (static_cast<size_t>(row) * call.heads + kv_head * group + (first + i) % group) * dims;
    load_turned_head(call, row, call.queries.address + offsets[i] * (call.gated ? 2 : 1), call.query_norm.address,
                     queries + i * padded);
    slots = larger(slots, larger(places[i]->slot + 1, places[i]->shared));
    base = smaller(base, first_seen(call, *places[i]));
    common = smaller(common, places[i]->shared);
  }
  base = smaller(base, common) / kPageSlots * kPageSlots;

  // Each product prefetches what the next one reads: the next page, the first values, or the next head's first keys.
  const auto keys_at = [&](int slot) { return kv_page<Element>(call, slot) + kv_key_index(dims, kv_head, 0, 0); };
  const auto values_at = [&](int slot) { return keys_at(slot) + kv_half_size(dims); };
  for (int slot = base; slot < slots; slot += kPageSlots) {
    const Element* next = slot + kPageSlots < slots ? keys_at(slot + kPageSlots) : values_at(base);
    const int filled = smaller(kPageSlots, slots - slot);
    float* page_scores = scores + (slot - base);
    multiply_f16<Element>({keys_at(slot), padded * kTileRows, (filled + kTileRows - 1) / kTileRows, dims,
                           distance(keys_at(slot), next), queries, padded, count, page_scores, score_stride, false});
    if (kScaled) apply_kv_scales(kv_scale(call, kv_head, false, slot), filled, page_scores, count, score_stride);
  }
  float totals[kMaxKernelRows];
  for (int i = 0; i < count; ++i) {
    totals[i] = weigh_scores(call, *places[i], kv_head * group + (first + i) % group, base, scores + i * score_stride);
  }

  std::memset(sums, 0, count * padded * sizeof(float));
  for (int slot = base; slot < common; slot += kPageSlots) {
    const Element* next =
        slot + kPageSlots < slots ? values_at(slot + kPageSlots) : values_at(base) + kv_half_size(dims);
    const int filled = smaller(kPageSlots, common - slot);
    float* weights = scores + (slot - base);
    if (kScaled) apply_kv_scales(kv_scale(call, kv_head, true, slot), filled, weights, count, score_stride);
    multiply_f16<Element>({values_at(slot), size_t{kPageSlots} * kTileRows, static_cast<int>(padded / kTileRows),
                           filled, distance(values_at(slot), next), weights, score_stride, count, sums, padded, true});
  }
  for (int i = 0; i < count; ++i) {
    float* own = sums + i * padded;
    add_own_values<Element>(call, kv_head, *places[i], common, scores + i * score_stride + (common - base), own);
    write_attended(call, offsets[i], own, totals[i]);
  }
}

inline void attend(const Attention& call, int kv_head, int first, int count, float* scratch, size_t score_stride) {
  const auto run = call.cache.shape.type == KvType::kF16 ? attend_pages<uint16_t> : attend_pages<int8_t>;
  run(call, kv_head, first, count, scratch, score_stride);
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
