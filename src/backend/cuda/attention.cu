#include "backend/cuda/device.h"
#include "backend/cuda/kv_pages.cuh"

// A row's keys are taken in spans of 64 positions, counted from the start of the text. Each span has a softmax of its
// own, and spans are folded together in order. A few rows give each span to a thread block and fold afterwards; many
// rows fold as they go. The arithmetic is the same.
namespace coppice::cuda {
namespace {

constexpr int kSpan = 64;
constexpr int kQueries = 16;  // A thread block's: some heads of some rows, which share a head of keys.
constexpr int kAttentionWarps = 8;
constexpr int kAttentionThreads = kAttentionWarps * kWarp;
constexpr int kQueryLanes = kAttentionThreads / kQueries;
constexpr int kMostSplitRows = 64;
constexpr size_t kMostPartialBytes = 64 << 20;

struct Attending {
  KvLayout cache;
  const RowPlace* places;
  const __half* queries;
  const float* gates;  // Optional: [rows][heads][2 * dim], from the first gate.
  float* partials;     // If set: [rows][heads][spans][padded dim + 4], each ending with its Fold.
  float* out;
  int rows;
  int heads;
  int window;
  int spans;
  int block_heads;
  int block_rows;
  int head_parts;  // Thread blocks that share a head of keys and a row.
  float scale;
};

// The positions that a row sees.
struct Sight {
  int first;
  int end;
};

__device__ Sight sight_of(const RowPlace& place, int window) {
  const int end = place.shared + __popcll(place.branch);
  return {window > 0 ? max(end - window, 0) : 0, end};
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

__device__ float folded(float sum, float span_sum, float2 factors) {
  return fmaf(sum, factors.x, span_sum * factors.y);
}

__device__ void store_result(const Attending& a, size_t row_head, int dim, float sum, float total) {
  if (dim >= a.cache.dims) return;
  const float gate = a.gates != nullptr ? sigmoid(a.gates[row_head * 2 * a.cache.dims + dim]) : 1;
  a.out[row_head * a.cache.dims + dim] = __fdividef(sum * gate, total);
}

__device__ uint2 widen_bytes(uint32_t bytes) {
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
__host__ __device__ int query_stride(int padded_dims) { return padded_dims / 8 | 4; }

struct SpanMemory {
  const std::byte* keys[kSpan];
  int slots[kSpan];
  float scales[2][kSpan];
  float scores[kQueries][kSpan + 8];
  uint2 weights[2][kQueries][kSpan / 4 + 4];  // High and low parts, by fours.
  Fold folds[kQueries];
  Sight sights[kQueries];  // By row.
  uint64_t branches[kQueries];
  int shared[kQueries];
};

// Each warp scores 8 keys.
template <bool Int8>
__device__ __forceinline__ void score_span(const Attending& a, const uint4* queries, SpanMemory& m) {
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  const int stride = query_stride(a.cache.padded_dims);
  const std::byte* key = m.keys[warp_index() * 8 + g];
  float sums[2][4] = {};
  constexpr int kAtOnce = 8;
  const int runs = a.cache.padded_dims / kDimRun;
#pragma unroll 1
  for (int first = 0; first < runs; first += kAtOnce) {
    uint4 values[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      values[i] = first + i < runs ? load_eight<Int8>(key, (first + i) * kDimRun + 8 * t) : uint4{};
    }
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kAtOnce; ++i) {
      const uint4* query = queries + (i % 2 * kQueries + g) * stride + min(first + i / 2, runs - 1) * 4 + t;
      mma(sums[i % 2], query[0], query[8 * stride], values[i / 2]);
    }
  }
  COPPICE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int index = warp_index() * 8 + 2 * t + i % 2;
    const float sum = sums[0][i] + sums[1][i];
    m.scores[g + i / 2 * 8][index] = (Int8 ? sum * m.scales[0][index] : sum) * a.scale;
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

// One warp's weighted sums over 32 dimensions. sums[j][i] is dimension 8t + 4 (i % 2) + j of query g + 8 (i / 2).
template <bool Int8>
__device__ __forceinline__ void sum_span(const Attending& a, int first_dim, const SpanMemory& m, float (&sums)[4][4]) {
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  const int to_value = a.cache.page_vectors() / 2 * a.cache.vector_bytes();
  constexpr int kSteps = kSpan / 16;
  uint2 values[kSteps][4];
  COPPICE_UNROLL
  for (int i = 0; i < 4 * kSteps; ++i) {
    values[i / 4][i % 4] = load_four<Int8>(m.keys[i / 4 * 16 + 4 * t + i % 4] + to_value, first_dim + 4 * g);
  }
  COPPICE_UNROLL
  for (int i = 0; i < 2 * kSteps; ++i) {
    const uint2 upper = m.weights[i % 2][g][i / 2 * 4 + t];
    const uint2 lower = m.weights[i % 2][g + 8][i / 2 * 4 + t];
    COPPICE_UNROLL
    for (int j = 0; j < 4; ++j) {
      const auto pair = [&](uint2 one, uint2 next) {
        return __byte_perm(j < 2 ? one.x : one.y, j < 2 ? next.x : next.y, j % 2 == 0 ? 0x5410 : 0x7632);
      };
      const auto& own = values[i / 2];
      mma(sums[j], upper.x, lower.x, upper.y, lower.y, pair(own[0], own[1]), pair(own[2], own[3]));
    }
  }
}

template <bool Int8>
__global__ void __launch_bounds__(kAttentionThreads, 2) attend_kernel(const __grid_constant__ Attending a) {
  extern __shared__ uint4 queries[];  // [high, low][query]
  __shared__ SpanMemory m;
  const KvLayout& cache = a.cache;
  const int group = a.heads / cache.heads;
  const int kv_head = blockIdx.x % cache.heads;
  const int first_head = blockIdx.x / cache.heads % a.head_parts * a.block_heads;  // Within its group.
  // The last rows of a prompt have most to do, and start first.
  const int first_row = (gridDim.x - 1 - blockIdx.x) / (cache.heads * a.head_parts) * a.block_rows;
  const int rows = min(a.block_rows, a.rows - first_row);
  const auto row_head = [&](int query) {  // Negative for a query that does not exist.
    const int row = query / a.block_heads;
    const int head = first_head + query % a.block_heads;
    return row < rows && head < group ? (first_row + row) * a.heads + kv_head * group + head : -1;
  };
  // Places and page tables come from the host, so the keys can be found while earlier kernels are running.
  if (threadIdx.x < rows) {
    const RowPlace place = a.places[first_row + threadIdx.x];
    m.sights[threadIdx.x] = sight_of(place, a.window);
    m.branches[threadIdx.x] = place.branch;
    m.shared[threadIdx.x] = place.shared;
  }
  __syncthreads();
  Sight all = m.sights[0];
  int common_end = INT_MAX;  // Below it, a position is the same slot for every row.
  for (int row = 0; row < rows; ++row) {
    all = {min(all.first, m.sights[row].first), max(all.end, m.sights[row].end)};
    const uint64_t branch = m.branches[row];
    if ((branch & (branch + 1)) != 0) common_end = min(common_end, m.shared[row] + lowest_bit(~branch));
  }
  const int first_span = all.first / kSpan + blockIdx.y;
  const int end_span = min((all.end - 1) / kSpan + 1, a.partials != nullptr ? first_span + 1 : INT_MAX);

  // Where the rows of a tree see different keys, each has a z of the grid to itself. Elsewhere the first takes them
  // all.
  const bool is_apart = a.partials != nullptr && (first_span + 1) * kSpan > common_end;
  const int first_turn = blockIdx.z;
  if (first_turn >= (is_apart ? rows : 1)) return;

  const auto find_keys = [&](int start, int row) {
    if (threadIdx.x >= kSpan) return;
    // A position that nobody sees stands for the nearest that somebody does, whose page is sure to be there.
    const bool is_common = start + kSpan <= common_end;
    const Sight sight = is_common ? all : m.sights[row];
    int slot = min(max(start + static_cast<int>(threadIdx.x), sight.first), sight.end - 1);
    if (!is_common && slot >= m.shared[row]) slot = m.shared[row] + nth_bit(m.branches[row], slot - m.shared[row]);
    m.keys[threadIdx.x] = cache.vector(kv_head, slot);
    m.slots[threadIdx.x] = slot;
  };
  find_keys(first_span * kSpan, first_turn);
  __syncthreads();
  const int to_value = threadIdx.x / kSpan % 2 * cache.page_vectors() / 2 * cache.vector_bytes();
  for (int at = threadIdx.x / (2 * kSpan) * 128; at < cache.vector_bytes(); at += 256) {
    prefetch(m.keys[threadIdx.x % kSpan] + to_value + at);
  }
  const int own_query = threadIdx.x / kQueryLanes;
  const int own_row = own_query / a.block_heads;
  const __half* query = a.queries + 2 * static_cast<size_t>(max(row_head(own_query), 0)) * cache.padded_dims;
  const int g = lane_index() / 4;
  const auto result_of = [&](int index) {
    return is_apart && index / a.block_heads != first_turn ? -1 : row_head(index);
  };
  const int indices[] = {result_of(g), result_of(g + 8)};
  const Sight sights[] = {m.sights[min(g / a.block_heads, rows - 1)], m.sights[min((g + 8) / a.block_heads, rows - 1)]};
  await_earlier_kernels();

  for (int i = threadIdx.x % kQueryLanes; i < cache.padded_dims / 8; i += kQueryLanes) {
    COPPICE_UNROLL
    for (int part = 0; part < 2; ++part) {
      copy_async(shared_address(queries + (part * kQueries + own_query) * query_stride(cache.padded_dims) + i),
                 query + part * cache.padded_dims + 8 * i);
    }
  }
  close_copies();
  constexpr int kMostRuns = kMostHeadDim / (kDimRun * kAttentionWarps);
  Fold folds[] = {{-INFINITY, 0}, {-INFINITY, 0}};
  float sums[kMostRuns][4][4] = {};
#pragma unroll 1
  for (int start = first_span * kSpan; start < end_span * kSpan; start += kSpan) {
    const bool is_common = start + kSpan <= common_end;
#pragma unroll 1
    for (int row = first_turn; row < (is_common || is_apart ? first_turn + 1 : rows); ++row) {
      if (start != first_span * kSpan || row != first_turn) find_keys(start, row);
      if (Int8 && threadIdx.x < kSpan) {
        m.scales[0][threadIdx.x] = *cache.scale(kv_head, m.slots[threadIdx.x]);
        m.scales[1][threadIdx.x] = *cache.scale(cache.heads + kv_head, m.slots[threadIdx.x]);
      }
      await_copies<0>();
      __syncthreads();
      score_span<Int8>(a, queries, m);
      __syncthreads();
      const Sight sight = own_row < rows && (is_common || own_row == row) ? m.sights[own_row] : Sight{};
      weigh_span<Int8>({sight.first - start, sight.end - start}, m);
      __syncthreads();
      const float2 factors[] = {folds[0].add(m.folds[g]), folds[1].add(m.folds[g + 8])};
      COPPICE_UNROLL
      for (int run = 0; run < kMostRuns; ++run) {
        const int first_dim = (run * kAttentionWarps + warp_index()) * kDimRun;
        if (first_dim >= cache.padded_dims) break;
        float span_sums[4][4] = {};
        sum_span<Int8>(a, first_dim, m, span_sums);
        COPPICE_UNROLL
        for (int i = 0; i < 16; ++i) {
          sums[run][i / 4][i % 4] = folded(sums[run][i / 4][i % 4], span_sums[i / 4][i % 4], factors[i / 2 % 2]);
        }
      }
      __syncthreads();
    }
  }
  await_copies<0>();

  COPPICE_UNROLL
  for (int side = 0; side < 2; ++side) {
    const int index = indices[side];
    if (index < 0) continue;
    const Sight sight = sights[side];
    const int own_span = first_span - sight.first / kSpan;
    if (a.partials != nullptr && (own_span < 0 || first_span * kSpan >= sight.end)) continue;
    float* partial = a.partials + (static_cast<size_t>(index) * a.spans + own_span) * (cache.padded_dims + 4);
    COPPICE_UNROLL
    for (int i = 0; i < 2 * kMostRuns; ++i) {
      const int dim = (i / 2 * kAttentionWarps + warp_index()) * kDimRun + lane_index() % 4 * 8 + i % 2 * 4;
      if (dim >= cache.padded_dims) break;
      const auto own = [&](int j) { return sums[i / 2][j][2 * side + i % 2]; };
      if (a.partials != nullptr) {
        *reinterpret_cast<float4*>(partial + dim) = {own(0), own(1), own(2), own(3)};
        if (dim == 0) *reinterpret_cast<Fold*>(partial + cache.padded_dims) = folds[side];
        continue;
      }
      COPPICE_UNROLL
      for (int j = 0; j < 4; ++j) store_result(a, index, dim + j, own(j), folds[side].total);
    }
  }
}

// One thread block for each head of each row, and a thread for each dimension.
__global__ void __launch_bounds__(kMostHeadDim) fold_kernel(const __grid_constant__ Attending a) {
  constexpr int kAtOnce = 12;
  const Sight sight = sight_of(a.places[blockIdx.x / a.heads], a.window);
  await_earlier_kernels();
  const int spans = (sight.end - 1) / kSpan - sight.first / kSpan + 1;
  const size_t stride = a.cache.padded_dims + 4;
  Fold fold{-INFINITY, 0};
  float sum = 0;
  for (int first = 0; first < spans; first += kAtOnce) {
    float2 span_folds[kAtOnce];
    float span_sums[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float* partial = a.partials + (size_t{blockIdx.x} * a.spans + min(first + i, spans - 1)) * stride;
      span_folds[i] = *reinterpret_cast<const float2*>(partial + a.cache.padded_dims);
      span_sums[i] = partial[threadIdx.x];
    }
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < spans) sum = folded(sum, span_sums[i], fold.add({span_folds[i].x, span_folds[i].y}));
    }
  }
  store_result(a, blockIdx.x, threadIdx.x, sum, fold.total);
}

}  // namespace

void attend(Context& context, const Attention& attention) {
  check_at_most(attention.cache.shape.head_dim, kMostHeadDim, "the width of an attention head");
  if (attention.heads == 0) return store_heads(context.queue(), attention, nullptr);
  const KvLayout cache = kv_layout(attention.cache);
  const size_t heads = attention.heads;
  auto* queries = reinterpret_cast<__half*>(
      context.scratch(Scratch::kInputs, 2 * sizeof(__half) * attention.rows * heads * cache.padded_dims));
  const int group = attention.heads / cache.heads;
  const int block_heads = std::min(group, kQueries);
  const int block_rows = kQueries / block_heads;
  const int head_parts = ceil_div(group, block_heads);

  const bool splits = attention.rows <= kMostSplitRows;
  int spans = splits ? ceil_div(attention.slots, kSpan) : 1;
  // The rows of a thread block are less than kMostSplitRows positions apart.
  if (attention.window > 0) spans = std::min(spans, ceil_div(attention.window + kMostSplitRows, kSpan) + 1);
  const size_t row_bytes = sizeof(float) * heads * spans * (cache.padded_dims + 4);
  const int step = splits ? std::min<size_t>(kMostPartialBytes / row_bytes + 1, attention.rows) : attention.rows;
  auto* partials = splits ? reinterpret_cast<float*>(context.scratch(Scratch::kPartials, step * row_bytes)) : nullptr;

  Queue& queue = context.queue();
  store_heads(queue, attention, queries);
  for (int first = 0; first < attention.rows; first += step) {
    const int rows = std::min(step, attention.rows - first);
    const size_t at = first * heads * cache.dims;
    const Attending a{cache,
                      attention.places.address + first,
                      queries + first * heads * 2 * cache.padded_dims,
                      attention.gated ? attention.queries.address + 2 * at + cache.dims : nullptr,
                      partials,
                      attention.out.address + at,
                      rows,
                      attention.heads,
                      attention.window,
                      spans,
                      block_heads,
                      block_rows,
                      head_parts,
                      attention.scale};
    queue.launch(
        cache.element_bytes == 1 ? attend_kernel<true> : attend_kernel<false>,
        dim3(ceil_div(rows, block_rows) * head_parts * cache.heads, spans, splits ? std::min(rows, block_rows) : 1),
        kAttentionThreads, a, 2 * kQueries * query_stride(cache.padded_dims) * sizeof(uint4));
    if (splits) queue.launch(fold_kernel, rows * attention.heads, cache.padded_dims, a);
  }
}

}  // namespace coppice::cuda
