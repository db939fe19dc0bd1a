#include "backend/cuda/kernel.cuh"
#include "base/types.h"

// Picks out the few logits that a drafter looks at, so that the rest need not cross the link.
namespace coppice::cuda {
namespace {

constexpr int kSelectThreads = 1024;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
constexpr int kGatherThreads = 128;
static_assert(kBins == 2 * kSelectThreads);

struct Selecting {
  SplitRows rows;
  Selected* out;
  int64_t count;
};

// Calls visit(col, key) for the thread's share of its block's row.
template <class Visit>
__device__ void visit_keys(const SplitRows& rows, const Visit& visit) {
  constexpr int kAtOnce = 12;
  const float* first = rows.first.address + size_t{blockIdx.x} * rows.first_cols;
  const float* second = rows.second.address + size_t{blockIdx.x} * rows.second_stride - rows.first_cols;
  const int cols = rows.first_cols + rows.second_cols;
#pragma unroll 1
  for (int base = threadIdx.x; base < cols; base += kAtOnce * kSelectThreads) {
    float values[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const int col = min(base + i * kSelectThreads, cols - 1);
      values[i] = (col < rows.first_cols ? first : second)[col];
    }
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (const int col = base + i * kSelectThreads; col < cols) visit(col, ordered(fmaxf(values[i], -INFINITY)));
    }
  }
}

// The sum over the thread block's earlier threads.
__device__ int sum_before(int own) {
  __shared__ int warp_sums[kSelectThreads / kWarp];
  const int through = lane_sum_through(own);
  if (lane_index() == kWarp - 1) warp_sums[warp_index()] = through;
  __syncthreads();
  return through - own + __reduce_add_sync(kAllLanes, lane_index() < warp_index() ? warp_sums[lane_index()] : 0);
}

// The lowest key that is taken, as far as its digits are known.
struct Cut {
  uint32_t key;
  int taken;  // Of the keys that start with those digits,
  int alike;  // which are this many.
};

// One thread block for each row. It finds the cut a digit at a time, until no more are needed.
__global__ void __launch_bounds__(kSelectThreads) select_kernel(const __grid_constant__ Selecting s) {
  __shared__ int bins[kBins];
  __shared__ Cut next_cut;
  __shared__ int places[2];
  if (threadIdx.x < 2) places[threadIdx.x] = 0;
  await_earlier_kernels();
  Cut cut{0, static_cast<int>(s.count), 0};
  uint32_t known = 0;
  for (int shift = 32 - kDigitBits; known != ~0U && cut.taken != cut.alike; shift = max(shift - kDigitBits, 0)) {
    bins[threadIdx.x] = bins[kSelectThreads + threadIdx.x] = 0;
    __syncthreads();
    visit_keys(s.rows, [&](int /*col*/, uint32_t key) {
      if ((key & known) == cut.key) atomicAdd(&bins[(key & ~known) >> shift], 1);
    });
    __syncthreads();
    const int top = kBins - 1 - 2 * threadIdx.x;
    int above = sum_before(bins[top] + bins[top - 1]);
    for (int digit = top; digit > top - 2; above += bins[digit--]) {
      if (above < cut.taken && cut.taken <= above + bins[digit])
        next_cut = {cut.key | static_cast<uint32_t>(digit) << shift, cut.taken - above, bins[digit]};
    }
    __syncthreads();
    cut = next_cut;
    known = ~0U << shift;
  }
  Selected* out = s.out + blockIdx.x * s.count;
  visit_keys(s.rows, [&](int col, uint32_t key) {
    if ((key & known) < cut.key) return;
    const bool is_at_cut = (key & known) == cut.key;
    const int place = atomicAdd(&places[is_at_cut ? 1 : 0], 1);
    if (!is_at_cut || place < cut.taken) out[is_at_cut ? place : cut.taken + place] = {col, unordered(key)};
  });
}

struct Gathering {
  const float* values;
  const int32_t* places;
  float* out;
  size_t count;
};

__global__ void gather_kernel(const Gathering g) {
  const size_t index = blockIdx.y * kGatherThreads + threadIdx.x;
  const int32_t place = index < g.count ? g.places[index] : 0;
  await_earlier_kernels();
  if (index < g.count) g.out[index] = g.values[place];
}

}  // namespace

void select_best(Queue& queue, const SplitRows& rows, int count, Selected* out) {
  queue.launch(select_kernel, rows.rows, kSelectThreads, {rows, out, count});
}

void gather(Queue& queue, const float* values, std::span<const int32_t> places, float* out) {
  queue.launch(gather_kernel, dim3(1, ceil_div<size_t>(places.size(), kGatherThreads)), kGatherThreads,
               {values, places.data(), out, places.size()});
}

}  // namespace coppice::cuda
