#include "backend/cuda/attention_parts.cuh"

// Attention for many rows or a long context. A thread block keeps its queries, and folds spans as they pass through.
namespace coppice::cuda {
namespace {

struct RunAttending {
  Attending attending;
  PartialFolds partials;
};

// These two take a lane's sums for one query: for each round, two fours of dimensions.
template <int Quads>
__device__ __forceinline__ void keep_run(const Attending& a, const PartialFolds& partials, int row_head, int run,
                                         Sight sight, Fold fold, const float4 (&quads)[Quads]) {
  if (run < sight.first / kRunPositions || run > (sight.end - 1) / kRunPositions) return;
  float* partial = partials.at(a, row_head, run - sight.first / kRunPositions);
  if (warp_index() == 0 && lane_index() % 4 == 0) *reinterpret_cast<Fold*>(partial + a.cache.padded_dims) = fold;
  COPPICE_UNROLL
  for (int i = 0; i < Quads; ++i) {
    const int first = first_warp_dim(i / 2);
    if (first < a.cache.padded_dims)
      *reinterpret_cast<float4*>(partial + first + i % 2 * 16 + lane_index() % 4 * 4) = quads[i];
  }
}

// Between runs, the sums so far wait in the place of the results.
template <int Quads>
__device__ __forceinline__ void add_run(const Attending& a, size_t row_head, bool is_first, bool is_last, Fold fold,
                                        const float4 (&quads)[Quads], Fold& total) {
  const float2 factors = total.add(fold);
  float* out = a.out + row_head * a.cache.dims;
  COPPICE_UNROLL
  for (int i = 0; i < Quads; ++i) {
    int dim = first_warp_dim(i / 2) + lane_index() % 4 * 8 + i % 2 * 4;
    const float4 sums = folded(is_first ? float4{} : load_quad(out, dim, a.cache.dims), quads[i], factors);
    if (is_last) {
      store_results(a, row_head, dim, sums, load_gates(a, row_head, dim), total);
      continue;
    }
    for (const float sum : {sums.x, sums.y, sums.z, sums.w}) {
      if (dim < a.cache.dims) out[dim++] = sum;
    }
  }
}

template <bool Int8, int Rounds>
__global__ void __launch_bounds__(kAttentionThreads, 2) attend_kernel(const __grid_constant__ RunAttending both) {
  const Attending& a = both.attending;
  const PartialFolds& partials = both.partials;
  extern __shared__ uint4 queries[];
  __shared__ SpanMemory m;
  __shared__ RowPlace places[kQueries];
  // The last rows have most to do, and start first.
  const int first_row = (gridDim.x - 1 - blockIdx.x) / a.head_blocks() * a.block_rows;
  const int rows = min(a.block_rows, a.rows - first_row);
  if (threadIdx.x < rows) places[threadIdx.x] = read_early(a.places + first_row + threadIdx.x);
  __syncthreads();
  Sight all{INT_MAX, 0};
  int common_end = INT_MAX;  // Below it, a position is the same slot for every row.
  for (int row = 0; row < rows; ++row) {
    const Sight sight = sight_of(places[row], a.window);
    all = {min(all.first, sight.first), max(all.end, sight.end)};
    common_end = min(common_end, straight_end(places[row]));
  }
  const Query own(a, threadIdx.x / kQueryLanes);
  const Sight own_sight = own.row < rows ? sight_of(places[own.row], a.window) : Sight{};
  await_earlier_kernels();

  stage_queries(a, own, first_row, a.rows, queries);
  const int first_run = all.first / kRunPositions + blockIdx.y;
  const int last_run = partials.values != nullptr ? first_run : (all.end - 1) / kRunPositions;
  Fold totals[] = {{-INFINITY, 0}, {-INFINITY, 0}};
#pragma unroll 1
  for (int run = first_run; run <= last_run; ++run) {
    Fold folds[] = {{-INFINITY, 0}, {-INFINITY, 0}};
    float sums[Rounds][4][4] = {};
#pragma unroll 1
    for (int start = max(all.first / kSpan * kSpan, run * kRunPositions);
         start < min(all.end, (run + 1) * kRunPositions); start += kSpan) {
      const bool is_common = start + kSpan <= common_end;
#pragma unroll 1
      for (int row = 0; row < (is_common ? 1 : rows); ++row) {
        if (threadIdx.x < kSpan) {
          // A position that nobody sees stands for the nearest that somebody does, whose page is sure to be there.
          const int position = start + threadIdx.x;
          const int slot =
              is_common ? all.clamp(position) : slot_of(places[row], sight_of(places[row], a.window).clamp(position));
          m.find_key(a, slot);
          if (Int8) m.load_scales(a, slot);
        }
        await_copies<0>();
        __syncthreads();
        float scores[2][4] = {};
#pragma unroll 1
        for (int round = 0; round < Rounds; ++round) {
          WarpKeys<Int8> keys;
          keys.load(a, m, round);
          keys.score(a, queries, round, scores);
        }
        keep_scores<Int8>(a, scores, m);
        __syncthreads();
        const Sight sight = is_common || own.row == row ? own_sight : Sight{};
        weigh_span<Int8>({sight.first - start, sight.end - start}, m);
        __syncthreads();
        const float2 factors[] = {folds[0].add(m.folds[lane_index() / 4]), folds[1].add(m.folds[lane_index() / 4 + 8])};
        COPPICE_UNROLL
        for (int round = 0; round < Rounds; ++round) {
          if (first_warp_dim(round) >= a.cache.padded_dims) break;
          WarpValues<Int8> values;
          values.load(a, m, round);
          float span_sums[4][4] = {};
          values.add_weighted(m, span_sums);
          COPPICE_UNROLL
          for (int i = 0; i < 16; ++i) {
            sums[round][i / 4][i % 4] = folded(sums[round][i / 4][i % 4], span_sums[i / 4][i % 4], factors[i / 2 % 2]);
          }
        }
        __syncthreads();
      }
    }

    COPPICE_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Query query(a, lane_index() / 4 + 8 * side);
      if (query.row >= rows) continue;
      const int row_head = (first_row + query.row) * a.heads + query.head;
      float4 quads[2 * Rounds];
      COPPICE_UNROLL
      for (int i = 0; i < 2 * Rounds; ++i) {
        const auto sum = [&](int j) { return sums[i / 2][j][2 * side + i % 2]; };
        quads[i] = {sum(0), sum(1), sum(2), sum(3)};
      }
      if (partials.values != nullptr) {
        keep_run(a, partials, row_head, run, sight_of(places[query.row], a.window), folds[side], quads);
      } else {
        add_run(a, row_head, run == first_run, run == last_run, folds[side], quads, totals[side]);
      }
    }
  }
  await_copies<0>();  // A run that none of its rows sees has not waited for the queries.
}

}  // namespace

void launch_runs(Queue& queue, const Attending& a, const PartialFolds& partials) {
  queue.launch(kernel_for<RunAttending>(a.cache, {&attend_kernel<false, 1>, &attend_kernel<false, 2>,
                                                  &attend_kernel<true, 1>, &attend_kernel<true, 2>}),
               dim3(ceil_div(a.rows, a.block_rows) * a.head_blocks(), std::max(partials.count, 1)), kAttentionThreads,
               {a, partials}, query_vectors(a.cache.padded_dims) * sizeof(uint4));
}

void attend(Context& context, const Attention& attention) {
  static_assert(kLimits.head_dim <= kMostHeadDim);
  if (attention.heads == 0) return store_heads(context.queue(), attention, nullptr);
  const KvLayout cache = kv_layout(attention.cache);
  auto* queries = reinterpret_cast<__half*>(
      context.scratch(Scratch::kInputs, 2 * sizeof(__half) * attention.rows * attention.heads * cache.padded_dims));
  const int group = attention.heads / cache.heads;
  const int block_heads = std::min(group, kQueries);
  const Attending a{cache,
                    attention.places.address,
                    queries,
                    attention.gated ? attention.queries.address + cache.dims : nullptr,
                    attention.sinks.address,
                    attention.out.address,
                    attention.rows,
                    attention.heads,
                    attention.window,
                    block_heads,
                    kQueries / block_heads,
                    ceil_div(group, block_heads),
                    attention.scale,
                    0};
  store_heads(context.queue(), attention, queries);
  if (a.rows <= kMostSplitRows) return launch_split_attention(context, a, attention.slots, attention.ahead);
  launch_runs(context.queue(), a);
}

}  // namespace coppice::cuda
