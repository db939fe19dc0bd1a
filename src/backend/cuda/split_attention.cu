#include <algorithm>

#include "backend/cuda/attention_parts.cuh"

// Attention for a few rows: their spans, or for a long context their runs, are spread over the GPU, and folded
// afterwards.
namespace coppice::cuda {
namespace {

constexpr size_t kMostSpanBytes = 24 << 20;  // Of partials. Beyond this they would not stay in the L2 cache.

struct SplitAttending {
  Attending attending;
  PartialFolds partials;
  int task_rows;
  int unused;
};

// A span and the rows that a thread block applies it to. Rows share a span in which their positions are their slots.
// A row's branch can bend in two spans, and for those it has tasks of its own.
struct SpanTask {
  int span;
  int first_row;
  int end_row;
  bool is_shared;
  Sight all;

  // The y of the grid counts second bent spans, which are rare, then shared spans, and then first bent spans.
  __device__ SpanTask(const SplitAttending& s, const RowPlace* places) {
    const Attending& a = s.attending;
    const int index = blockIdx.y - a.rows;
    const int parts = (a.rows - 1) / s.task_rows + 1;
    is_shared = index >= 0 && index < parts * s.partials.count;
    first_row = is_shared ? index % parts * s.task_rows : index < 0 ? blockIdx.y : index - parts * s.partials.count;
    end_row = min(first_row + (is_shared ? s.task_rows : 1), a.rows);
    all = {INT_MAX, 0};
    for (int row = first_row + lane_index(); row < end_row; row += kWarp) {
      const Sight sight = sight_of(places[row], a.window);
      all = {min(all.first, sight.first), max(all.end, sight.end)};
    }
    all = {__reduce_min_sync(kAllLanes, all.first), __reduce_max_sync(kAllLanes, all.end)};
    span =
        is_shared ? all.first / kSpan + index / parts : straight_end(places[first_row]) / kSpan + (index < 0 ? 1 : 0);
  }

  __device__ bool is_seen(Sight sight) const { return span >= sight.first / kSpan && span <= (sight.end - 1) / kSpan; }
  __device__ bool takes(const RowPlace& place) const { return !is_shared || span < straight_end(place) / kSpan; }
};

// The span stays in registers while its queries pass through.
template <bool Int8, int Rounds>
__global__ void __launch_bounds__(kAttentionThreads, 2 / Rounds) span_kernel(const __grid_constant__ SplitAttending s) {
  extern __shared__ uint4 queries[];  // Two sets.
  __shared__ SpanMemory m;
  __shared__ RowPlace places[kMostSplitRows];
  __shared__ Sight sights[kMostSplitRows];   // From the span's start.
  __shared__ int own_spans[kMostSplitRows];  // Which of each row's spans this is. Negative if the task leaves it out.
  __shared__ float* partials[kQueries];
  const Attending& a = s.attending;
  // The keys are found while store_kernel is running.
  if (threadIdx.x < a.rows) places[threadIdx.x] = read_early(a.places + threadIdx.x);
  __syncthreads();
  const SpanTask task(s, places);
  if (!task.is_seen(task.all)) return;
  const int start = task.span * kSpan;
  // A position that nobody sees stands for the nearest that somebody does, whose page is sure to be there.
  const int position = task.all.clamp(start + threadIdx.x % kSpan);
  const int slot = task.is_shared ? position : slot_of(places[task.first_row], position);
  if (threadIdx.x < kSpan) m.find_key(a, slot);
  if (const int row = kAttentionThreads - 1 - threadIdx.x; row < a.rows) {
    const Sight sight = sight_of(places[row], a.window);
    sights[row] = {sight.first - start, sight.end - start};
    own_spans[row] = task.is_seen(sight) && task.takes(places[row]) ? task.span - sight.first / kSpan : -1;
  }
  const Query own(a, threadIdx.x / kQueryLanes);
  __syncthreads();
  m.prefetch_vectors(a.cache);
  await_earlier_kernels();

  stage_queries(a, own, task.first_row, task.end_row, queries);
  WarpKeys<Int8> keys[Rounds];
  WarpValues<Int8> values[Rounds];
  COPPICE_UNROLL
  for (int round = 0; round < Rounds; ++round) {
    keys[round].load(a, m, round);
    if (first_warp_dim(round) < a.cache.padded_dims) values[round].load(a, m, round);
  }
  if (Int8 && threadIdx.x < kSpan) m.load_scales(a, slot);
  const int set_size = query_vectors(a.cache.padded_dims);
#pragma unroll 1
  for (int first_row = task.first_row, set = 0; first_row < task.end_row; first_row += a.block_rows, set ^= 1) {
    await_copies<0>();
    __syncthreads();
    if (first_row + a.block_rows < task.end_row)
      stage_queries(a, own, first_row + a.block_rows, task.end_row, queries + (set ^ 1) * set_size);
    float scores[2][4] = {};
    COPPICE_UNROLL
    for (int round = 0; round < Rounds; ++round) keys[round].score(a, queries + set * set_size, round, scores);
    keep_scores<Int8>(a, scores, m);
    __syncthreads();
    const int row = first_row + own.row;
    weigh_span<Int8>(row < task.end_row ? sights[row] : Sight{}, m);
    if (threadIdx.x % kQueryLanes == 0) {
      const bool is_kept = row < task.end_row && own_spans[row] >= 0;
      float* partial = is_kept ? s.partials.at(a, row * a.heads + own.head, own_spans[row]) : nullptr;
      partials[threadIdx.x / kQueryLanes] = partial;
      if (is_kept) *reinterpret_cast<Fold*>(partial + a.cache.padded_dims) = m.folds[threadIdx.x / kQueryLanes];
    }
    __syncthreads();
    COPPICE_UNROLL
    for (int round = 0; round < Rounds; ++round) {
      if (first_warp_dim(round) >= a.cache.padded_dims) break;
      float sums[4][4] = {};
      values[round].add_weighted(m, sums);
      COPPICE_UNROLL
      for (int i = 0; i < 4; ++i) {
        float* partial = partials[lane_index() / 4 + i / 2 * 8];
        const int place = first_warp_dim(round) + i % 2 * 16 + lane_index() % 4 * 4;
        if (partial != nullptr)
          *reinterpret_cast<float4*>(partial + place) = {sums[0][i], sums[1][i], sums[2][i], sums[3][i]};
      }
    }
  }
}

// One thread block for each head of each row, and a thread for each four dimensions. A lane works out the factors of
// one partial as Fold::add would, since the running largest does not depend on the order.
__global__ void __launch_bounds__(kMostHeadDim / 4) fold_kernel(const __grid_constant__ SplitAttending s) {
  constexpr int kAtOnce = kRunSpans;
  const Attending& a = s.attending;
  const Sight sight = sight_of(read_early(a.places + blockIdx.x / a.heads), a.window);
  const int positions = s.partials.positions;
  const int end = (sight.end - 1) / positions + 1;
  const int quad = min(threadIdx.x, a.cache.padded_dims / 4 - 1);
  const int first_dim = threadIdx.x / 8 * kDimRun + threadIdx.x % 4 * 8 + threadIdx.x / 4 % 2 * 4;
  const float* partials = s.partials.at(a, blockIdx.x, 0);
  const int stride = a.cache.padded_dims + PartialFolds::kFoldRoom;
  await_earlier_kernels();
  const float4 gates = load_gates(a, blockIdx.x, first_dim);
  Fold fold{-INFINITY, 0};
  float4 sums{};
  Fold total = fold;
  float4 total_sums{};
#pragma unroll 1
  for (int first = sight.first / positions, count = 0; first < end; first += count, partials += count * stride) {
    count = min(end - first, kAtOnce - first % kAtOnce);
    const Fold own =
        *reinterpret_cast<const Fold*>(partials + min(lane_index(), count - 1) * stride + a.cache.padded_dims);
    float4 span_sums[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < count) span_sums[i] = reinterpret_cast<const float4*>(partials + i * stride)[quad];
    }
    float largest = fmaxf(fold.largest, own.largest);
    COPPICE_UNROLL
    for (int step = 1; step < kAtOnce; step *= 2) largest = fmaxf(largest, __shfl_up_sync(kAllLanes, largest, step));
    const float before = __shfl_up_sync(kAllLanes, largest, 1);
    const float2 own_factors = Fold{lane_index() == 0 ? fold.largest : before, 0}.add(own);
    fold.largest = __shfl_sync(kAllLanes, largest, kAtOnce - 1);
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (i == count) break;
      const float2 factors{__shfl_sync(kAllLanes, own_factors.x, i), __shfl_sync(kAllLanes, own_factors.y, i)};
      fold.total = folded(fold.total, __shfl_sync(kAllLanes, own.total, i), factors);
      sums = folded(sums, span_sums[i], factors);
    }
    if (positions == kRunPositions && first + count < end) continue;
    total_sums = folded(total_sums, sums, total.add(fold));
    fold = {-INFINITY, 0};
    sums = {};
  }
  store_results(a, blockIdx.x, first_dim, total_sums, gates, total);
}

Attending some_rows(Attending a, size_t first, int count) {
  const size_t values = first * a.heads * a.cache.dims;
  a.places += first;
  a.queries += first * a.heads * 2 * a.cache.padded_dims;
  if (a.gates != nullptr) a.gates += 2 * values;
  a.out += values;
  a.rows = count;
  return a;
}

void launch_spans(Context& context, const Attending& a, const PartialFolds& partials) {
  // A span's rows are cut into as many parts as there is room for at once.
  const int room = 3 * context.multiprocessors() / 2 / (partials.count * a.head_blocks());
  const int sets = ceil_div(ceil_div(a.rows, a.block_rows), std::max(room, 1));
  const SplitAttending s{a, partials, sets * a.block_rows, 0};
  context.queue().launch(kernel_for<SplitAttending>(a.cache, {&span_kernel<false, 1>, &span_kernel<false, 2>,
                                                              &span_kernel<true, 1>, &span_kernel<true, 2>}),
                         dim3(a.head_blocks(), 2 * a.rows + partials.count * ceil_div(a.rows, s.task_rows)),
                         kAttentionThreads, s, std::min(sets, 2) * query_vectors(a.cache.padded_dims) * sizeof(uint4));
}

}  // namespace

void launch_split_attention(Context& context, const Attending& all, int slots, int ahead) {
  const auto count_of = [&](int positions) {
    const int count = ceil_div(slots, positions);
    // The rows are less than kMostSplitRows positions apart.
    return all.window > 0 ? std::min(count, ceil_div(all.window + ahead + kMostSplitRows, positions) + 1) : count;
  };
  const size_t fold_bytes = sizeof(float) * all.heads * (all.cache.padded_dims + PartialFolds::kFoldRoom);
  const bool by_runs = all.rows * fold_bytes * count_of(kSpan) > kMostSpanBytes && count_of(kSpan) > 2 * kRunSpans;
  const int positions = by_runs ? kRunPositions : kSpan;
  const size_t row_bytes = fold_bytes * count_of(positions);
  const int step = std::min<size_t>(kMostPartialBytes / row_bytes + 1, all.rows);
  const PartialFolds partials{reinterpret_cast<float*>(context.scratch(Scratch::kPartials, step * row_bytes)),
                              count_of(positions), positions};
  for (int first = 0; first < all.rows; first += step) {
    const Attending a = some_rows(all, first, std::min(step, all.rows - first));
    by_runs ? launch_runs(context.queue(), a, partials) : launch_spans(context, a, partials);
    context.queue().launch(fold_kernel, a.rows * a.heads, round_up(a.cache.padded_dims / 4, kWarp),
                           {a, partials, 0, 0});
  }
}

}  // namespace coppice::cuda
