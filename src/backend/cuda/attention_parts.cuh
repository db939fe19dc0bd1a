#pragma once

#include "backend/cuda/kv_pages.cuh"

// What the attention kernels share. A row's keys are taken in spans of 64 positions, counted from the start of the
// text, each with a softmax of its own. The spans of a run are folded together in order, and then the runs are. So a
// row's result is the same in any of the kernels.
namespace coppice::cuda {

constexpr int kSpan = 64;
constexpr int kRunSpans = 16;
constexpr int kRunPositions = kRunSpans * kSpan;
constexpr int kQueries = 16;  // Taken at once: some heads of some rows, which share a head of keys.
constexpr int kAttentionWarps = 8;
constexpr int kAttentionThreads = kAttentionWarps * kWarp;
constexpr int kQueryLanes = kAttentionThreads / kQueries;
constexpr int kRoundDims = kAttentionWarps * kDimRun;  // Of keys or values, held in registers at once.

struct Attending {
  KvLayout cache;
  const RowPlace* places;
  const __half* queries;
  const float* gates;  // Optional: [rows][heads][2 * dim], from the first gate.
  const float* sinks;  // Optional.
  float* out;
  int rows;
  int heads;
  int window;
  int block_heads;  // Among the queries that are taken at once.
  int block_rows;
  int head_parts;  // Thread blocks that share a head of keys and a row.
  float scale;
  int unused;

  __host__ __device__ int head_blocks() const { return cache.heads * head_parts; }
  __device__ int kv_head() const { return blockIdx.x % cache.heads; }
};

// The folds of spans or of runs, on their way from many thread blocks to one.
struct PartialFolds {
  static constexpr int kFoldRoom = 8;

  // [rows][heads][count][padded dim + kFoldRoom], from each row's first, each ending with its Fold. Of every 32
  // dimensions, the even fours come before the odd ones.
  float* values;
  int count;
  int positions;  // In each: kSpan or kRunPositions.

  __device__ float* at(const Attending& a, size_t row_head, int index) const {
    return values + (row_head * count + index) * (a.cache.padded_dims + kFoldRoom);
  }
};

// One of the queries that a thread block takes at once.
struct Query {
  int row;  // From their first. Too high for any pass if there is no such query.
  int head;

  __device__ Query(const Attending& a, int index) {
    const int group = a.heads / a.cache.heads;
    const int member = blockIdx.x / a.cache.heads % a.head_parts * a.block_heads + index % a.block_heads;
    row = index / a.block_heads < a.block_rows && member < group ? index / a.block_heads : 1 << 20;
    head = a.kv_head() * group + member;
  }
};

// The positions that a row sees.
struct Sight {
  int first;
  int end;

  __device__ int clamp(int position) const { return min(max(position, first), end - 1); }
};

__device__ inline Sight sight_of(const RowPlace& place, int window) {
  const int end = place.shared + __popcll(place.branch);
  return {window > 0 ? max((place.branch == 0 ? place.slot + 1 : end) - window, 0) : 0, end};
}

// Below this, the row's positions are their own slots.
__device__ inline int straight_end(const RowPlace& place) {
  return (place.branch & (place.branch + 1)) != 0 ? place.shared + lowest_bit(~place.branch) : INT_MAX;
}

__device__ inline int slot_of(const RowPlace& place, int position) {
  return position < place.shared ? position : place.shared + nth_bit(place.branch, position - place.shared);
}

struct Fold {
  float largest;
  float total;

  // Takes in a span. Returns what to multiply the sums so far by, and what the span's.
  __device__ float2 add(Fold span) {
    if (span.largest == -INFINITY) return {1, 0};
    const float next = fmaxf(largest, span.largest);
    const float2 factors{__expf(largest - next), __expf(span.largest - next)};
    largest = next;
    total = fmaf(total, factors.x, span.total * factors.y);
    return factors;
  }
};

__device__ inline float folded(float sum, float span_sum, float2 factors) {
  return fmaf(sum, factors.x, span_sum * factors.y);
}

__device__ inline float4 folded(float4 sums, float4 more, float2 factors) {
  return {folded(sums.x, more.x, factors), folded(sums.y, more.y, factors), folded(sums.z, more.z, factors),
          folded(sums.w, more.w, factors)};
}

// These two take four dimensions.
__device__ inline float4 load_gates(const Attending& a, size_t row_head, int first_dim) {
  return a.gates != nullptr ? load_quad(a.gates + row_head * 2 * a.cache.dims, first_dim, a.cache.dims) : float4{};
}

__device__ inline void store_results(const Attending& a, size_t row_head, int first_dim, float4 sums, float4 gates,
                                     Fold fold) {
  const float total =
      fold.total + (a.sinks != nullptr ? __expf(a.sinks[static_cast<unsigned>(row_head) % a.heads] - fold.largest) : 0);
  float* out = a.out + row_head * a.cache.dims;
  int dim = first_dim;
  for (const float2 both : {float2{sums.x, gates.x}, {sums.y, gates.y}, {sums.z, gates.z}, {sums.w, gates.w}}) {
    if (dim < a.cache.dims) out[dim++] = __fdividef(both.x * (a.gates != nullptr ? sigmoid(both.y) : 1), total);
  }
}

__device__ inline uint2 widen_bytes(uint32_t bytes) {
  const auto pair = [&](uint32_t selector) {
    return as_bits(__hsub2(as_halves(__byte_perm(bytes ^ 0x80808080, 0x64, selector)), __float2half2_rn(1152)));
  };
  return {pair(0x4140), pair(0x4342)};
}

// Elements of a key or value as f16, from a multiple of their count.
template <bool Int8>
__device__ uint2 load_four(const std::byte* vector, int dim) {
  if (Int8) return widen_bytes(*reinterpret_cast<const uint32_t*>(vector + dim));
  return *reinterpret_cast<const uint2*>(vector + 2 * dim);
}

template <bool Int8>
__device__ uint4 load_eight(const std::byte* vector, int dim) {
  if (!Int8) return *reinterpret_cast<const uint4*>(vector + 2 * dim);
  const uint2 bytes = *reinterpret_cast<const uint2*>(vector + dim);
  const uint2 first = widen_bytes(bytes.x);
  const uint2 second = widen_bytes(bytes.y);
  return {first.x, first.y, second.x, second.y};
}

// In uint4. Neighbouring queries lie in different banks.
__host__ __device__ inline int query_stride(int padded_dims) { return padded_dims / 8 | 4; }

__host__ __device__ inline int query_vectors(int padded_dims) { return 2 * kQueries * query_stride(padded_dims); }

// Starts copying queries into [high, low][query]. Each half of a warp has one.
__device__ inline void stage_queries(const Attending& a, Query query, int first_row, int end_row, uint4* queries) {
  const int dims = a.cache.padded_dims;
  const int own = threadIdx.x / kQueryLanes;
  const size_t row_head = first_row + query.row < end_row ? (first_row + query.row) * a.heads + query.head : 0;
  const __half* from = a.queries + 2 * row_head * dims;
  for (int i = threadIdx.x % kQueryLanes; i < dims / 8; i += kQueryLanes) {
    COPPICE_UNROLL
    for (int part = 0; part < 2; ++part) {
      copy_async(shared_address(queries + (part * kQueries + own) * query_stride(dims) + i),
                 from + part * dims + 8 * i);
    }
  }
  close_copies();
}

struct SpanMemory {
  const std::byte* keys[kSpan];
  float scales[2][kSpan];
  float scores[kQueries][kSpan + 8];
  uint2 weights[2][kQueries][kSpan / 4 + 4];  // High and low parts, by fours.
  Fold folds[kQueries];

  // These two are called by a thread for each key.
  __device__ void find_key(const Attending& a, int slot) { keys[threadIdx.x] = a.cache.vector(a.kv_head(), slot); }
  __device__ void load_scales(const Attending& a, int slot) {
    scales[0][threadIdx.x] = *a.cache.scale(a.kv_head(), slot);
    scales[1][threadIdx.x] = *a.cache.scale(a.cache.heads + a.kv_head(), slot);
  }

  __device__ void prefetch_vectors(const KvLayout& cache) const {
    const int to_value = threadIdx.x / kSpan % 2 * cache.key_to_value();
    for (int at = threadIdx.x / (2 * kSpan) * 128; at < cache.vector_bytes(); at += 256) {
      prefetch(keys[threadIdx.x % kSpan] + to_value + at);
    }
  }
};

// A round of the dimensions of a warp's 8 keys.
template <bool Int8>
struct WarpKeys {
  uint4 runs[kAttentionWarps];

  __device__ __forceinline__ void load(const Attending& a, const SpanMemory& m, int round) {
    const std::byte* key = m.keys[warp_index() * 8 + lane_index() / 4];
    COPPICE_UNROLL
    for (int i = 0; i < kAttentionWarps; ++i) {
      const int dim = round * kRoundDims + i * kDimRun;
      runs[i] = dim < a.cache.padded_dims ? load_eight<Int8>(key, dim + lane_index() % 4 * 8) : uint4{};
    }
  }

  __device__ __forceinline__ void score(const Attending& a, const uint4* queries, int round,
                                        float (&sums)[2][4]) const {
    const int stride = query_stride(a.cache.padded_dims);
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kAttentionWarps; ++i) {
      const int run = min(round * kAttentionWarps + i / 2, a.cache.padded_dims / kDimRun - 1);
      const uint4* query = queries + (i % 2 * kQueries + lane_index() / 4) * stride + run * 4 + lane_index() % 4;
      mma(sums[i % 2], query[0], query[8 * stride], runs[i / 2]);
    }
  }
};

template <bool Int8>
__device__ __forceinline__ void keep_scores(const Attending& a, const float (&sums)[2][4], SpanMemory& m) {
  COPPICE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int index = warp_index() * 8 + lane_index() % 4 * 2 + i % 2;
    const float sum = sums[0][i] + sums[1][i];
    m.scores[lane_index() / 4 + i / 2 * 8][index] = (Int8 ? sum * m.scales[0][index] : sum) * a.scale;
  }
}

// Each half of a warp weighs the keys for one query, which sees these positions of the span.
template <bool Int8>
__device__ __forceinline__ void weigh_span(Sight sight, SpanMemory& m) {
  const int query = threadIdx.x / kQueryLanes;
  const int quad = threadIdx.x % kQueryLanes;
  float weights[4];
  Fold fold{-INFINITY, 0};
  COPPICE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int key = 4 * quad + i;
    weights[i] = key >= sight.first && key < sight.end ? m.scores[query][key] : -INFINITY;
    fold.largest = fmaxf(fold.largest, weights[i]);
  }
  fold.largest = lane_max<kQueryLanes>(fold.largest);
  COPPICE_UNROLL
  for (int i = 0; i < 4; ++i) {
    weights[i] = weights[i] == -INFINITY ? 0 : __expf(weights[i] - fold.largest);
    fold.total += weights[i];
    if (Int8) weights[i] *= m.scales[1][4 * quad + i];
  }
  fold.total = lane_sum<kQueryLanes>(fold.total);
  const SplitPair first = split_pair(weights[0], weights[1]);
  const SplitPair second = split_pair(weights[2], weights[3]);
  m.weights[0][query][quad] = {first.high, second.high};
  m.weights[1][query][quad] = {first.low, second.low};
  if (quad == 0) m.folds[query] = fold;
}

__device__ inline int first_warp_dim(int round) { return round * kRoundDims + warp_index() * kDimRun; }

// A warp's 32 dimensions of a round of the span's values.
template <bool Int8>
struct WarpValues {
  static constexpr int kSteps = kSpan / 16;
  uint2 fours[kSteps][4];

  __device__ __forceinline__ void load(const Attending& a, const SpanMemory& m, int round) {
    COPPICE_UNROLL
    for (int i = 0; i < 4 * kSteps; ++i) {
      const std::byte* value = m.keys[i / 4 * 16 + lane_index() % 4 * 4 + i % 4] + a.cache.key_to_value();
      fours[i / 4][i % 4] = load_four<Int8>(value, first_warp_dim(round) + lane_index() / 4 * 4);
    }
  }

  // For lane 4g + t, sums[j][i] is dimension 8t + 4 (i % 2) + j of query g + 8 (i / 2).
  __device__ __forceinline__ void add_weighted(const SpanMemory& m, float (&sums)[4][4]) const {
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kSteps; ++i) {
      const uint2 upper = m.weights[i % 2][lane_index() / 4][i / 2 * 4 + lane_index() % 4];
      const uint2 lower = m.weights[i % 2][lane_index() / 4 + 8][i / 2 * 4 + lane_index() % 4];
      COPPICE_UNROLL
      for (int j = 0; j < 4; ++j) {
        const auto pair = [&](uint2 one, uint2 next) {
          return __byte_perm(j < 2 ? one.x : one.y, j < 2 ? next.x : next.y, j % 2 == 0 ? 0x5410 : 0x7632);
        };
        const auto& own = fours[i / 2];
        mma(sums[j], upper.x, lower.x, upper.y, lower.y, pair(own[0], own[1]), pair(own[2], own[3]));
      }
    }
  }
};

// Of four kernels: for f16 with one round and with two, and the same for int8.
template <class Args>
auto kernel_for(const KvLayout& cache, void (*const (&kernels)[4])(Args)) {
  static_assert(kMostHeadDim == 2 * kRoundDims);
  return kernels[(cache.element_bytes == 1 ? 2 : 0) + (cache.padded_dims > kRoundDims ? 1 : 0)];
}

// With partials, a thread block takes one run and leaves its fold there. Without, it takes them all.
void launch_runs(Queue& queue, const Attending& attending, const PartialFolds& partials = {});

constexpr int kMostSplitRows = 64;
// For up to that many rows. `slots` and `ahead` are as in Attention.
void launch_split_attention(Context& context, const Attending& attending, int slots, int ahead);

}  // namespace coppice::cuda
