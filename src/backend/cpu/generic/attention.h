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
  if (call.window == 0) return 0;
  return larger(0,
                (place.branch == 0 ? place.slot + 1 : place.shared + __builtin_popcountll(place.branch)) - call.window);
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
                    int first_dim, int end_dim, float* sums) {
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
    for (unsigned dim = first_dim; dim < static_cast<unsigned>(end_dim); dim += kLanes) {
      const Floats value = widen(values + dim / kTileRows * kTileRows * kPageSlots + dim % kTileRows);
      store(sums + dim, multiply_add(value, weight, load<Floats>(sums + dim)));
    }
  }
}

COPPICE_INLINE ptrdiff_t distance(const void* from, const void* to) {
  return static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

inline void write_attended(const Attention& call, size_t at, const float* sums, float total, int first_dim,
                           int end_dim) {
  const int dims = call.cache.shape.head_dim;
  for (int dim = first_dim; dim < end_dim; dim += kLanes) {
    Floats result = load<Floats>(sums + dim) * (1 / total);
    if (call.gated) result *= sigmoid(load_first(call.queries.address + 2 * at + dims + dim, dims - dim));
    store_first(call.out.address + at + dim, result, dims - dim);
  }
}

// The three steps of an AttentionItem.
template <class Element>
class AttentionSteps {
 public:
  AttentionSteps(const Attention& call, const AttentionItem& item)
      : call_(call), item_(item), dims_(call.cache.shape.head_dim), padded_(kv_padded_dim(dims_)) {
    const int group = call.heads / call.cache.shape.heads;
    for (int i = 0; i < item.count; ++i) {
      rows_[i] = (item.first + i) / group;
      heads_[i] = item.kv_head * group + (item.first + i) % group;
      slots_ = larger(slots_, larger(place(i).slot + 1, place(i).shared));
      base_ = smaller(base_, first_seen(call, place(i)));
      common_ = smaller(common_, place(i).shared);
    }
    base_ = smaller(base_, common_) / kPageSlots * kPageSlots;
  }

  // Each product prefetches what the next one reads: the next page, the first values, or the next head's first keys.
  void score(int part, int parts) const {
    float* queries = item_.heads;
    const auto given = [&](int i) { return call_.queries.address + offset(i) * (call_.gated ? 2 : 1); };
    for (int i = 0; i < item_.count; ++i) prefetch_head(call_, given(i));
    for (int i = 0; i < item_.count; ++i)
      load_turned_head(call_, rows_[i], given(i), call_.query_norm.address, queries + i * padded_);
    const int pages = (slots_ - base_ + kPageSlots - 1) / kPageSlots;
    const int end = base_ + pages * (part + 1) / parts * kPageSlots;
    for (int slot = base_ + pages * part / parts * kPageSlots; slot < end; slot += kPageSlots) {
      const Element* next = slot + kPageSlots < slots_ ? keys_at(slot + kPageSlots) : values_at(base_);
      const int filled = smaller(kPageSlots, slots_ - slot);
      multiply_f16<Element>({keys_at(slot), padded_ * kTileRows, (filled + kTileRows - 1) / kTileRows, dims_,
                             distance(keys_at(slot), next), queries, padded_, item_.count, scores(0, slot),
                             item_.score_stride, false});
      if (kScaled)
        apply_kv_scales(kv_scale(call_, item_.kv_head, false, slot), filled, scores(0, slot), item_.count,
                        item_.score_stride);
    }
  }

  void weigh(int part, int parts) const {
    for (int i = item_.count * part / parts; i < item_.count * (part + 1) / parts; ++i) {
      item_.totals[i] = weigh_scores(call_, place(i), heads_[i], base_, scores(i, base_));
      for (int slot = base_; kScaled && slot < common_; slot += kPageSlots) {
        apply_kv_scales(kv_scale(call_, item_.kv_head, true, slot), smaller(kPageSlots, common_ - slot),
                        scores(i, slot), 1, 0);
      }
    }
  }

  void add_values(int part, int parts) const {
    const int tiles = static_cast<int>(padded_ / kTileRows);
    const int first_dim = tiles * part / parts * kTileRows;
    const int end_dim = tiles * (part + 1) / parts * kTileRows;
    float* sums = item_.heads;
    std::memset(sums, 0, item_.count * padded_ * sizeof(float));
    for (int slot = base_; slot < common_; slot += kPageSlots) {
      const Element* next =
          slot + kPageSlots < slots_ ? values_at(slot + kPageSlots) : values_at(base_) + kv_half_size(dims_);
      multiply_f16<Element>({values_at(slot) + static_cast<ptrdiff_t>(first_dim) * kPageSlots,
                             size_t{kPageSlots} * kTileRows, (end_dim - first_dim) / kTileRows,
                             smaller(kPageSlots, common_ - slot), distance(values_at(slot), next), scores(0, slot),
                             item_.score_stride, item_.count, sums + first_dim, padded_, true});
    }
    for (int i = 0; i < item_.count; ++i) {
      float* own = sums + i * padded_;
      add_own_values<Element>(call_, item_.kv_head, place(i), common_, scores(i, common_), first_dim,
                              smaller(end_dim, dims_), own);
      write_attended(call_, offset(i), own, item_.totals[i], first_dim, smaller(end_dim, dims_));
    }
  }

 private:
  static constexpr bool kScaled = sizeof(Element) == 1;

  const RowPlace& place(int query) const { return call_.places.address[rows_[query]]; }
  size_t offset(int query) const { return (static_cast<size_t>(rows_[query]) * call_.heads + heads_[query]) * dims_; }
  float* scores(int query, int slot) const { return item_.scores + query * item_.score_stride + (slot - base_); }
  const Element* keys_at(int slot) const {
    return kv_page<Element>(call_, slot) + kv_key_index(dims_, item_.kv_head, 0, 0);
  }
  const Element* values_at(int slot) const { return keys_at(slot) + kv_half_size(dims_); }

  const Attention& call_;
  const AttentionItem& item_;
  int dims_;
  size_t padded_;
  int rows_[kMaxKernelRows];
  int heads_[kMaxKernelRows];
  int slots_ = 0;            // That any query sees,
  int base_ = 0x7FFFFFFF;    // from this one on.
  int common_ = 0x7FFFFFFF;  // Below this, slots and positions are the same for all of them.
};

template <class Element>
void attend_pages(const Attention& call, const AttentionItem& item, AttentionStep step, int part, int parts) {
  const AttentionSteps<Element> steps(call, item);
  if (step == AttentionStep::kAll || step == AttentionStep::kScore) steps.score(part, parts);
  if (step == AttentionStep::kAll || step == AttentionStep::kWeigh) steps.weigh(part, parts);
  if (step == AttentionStep::kAll || step == AttentionStep::kAddValues) steps.add_values(part, parts);
}

inline void attend(const Attention& call, const AttentionItem& item, AttentionStep step, int part, int parts) {
  const auto run = call.cache.shape.type == KvType::kF16 ? attend_pages<uint16_t> : attend_pages<int8_t>;
  run(call, item, step, part, parts);
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
