#include <algorithm>

#include "backend/cuda/kernel.cuh"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr int kMostSumThreads = 1024;
constexpr int kMostSums = 3;

struct Sum {
  const float* values;
  const float* norm;
  float* out;
  const float* shares;
  const float* out_scale;
  int out_gap;
  int accumulate;
  float epsilon;
  float scale;
};

// Sums of the same rows and width, one after another. A thread uses only those results that are its own.
struct Sums {
  int width;
  int count;
  Sum all[kMostSums];
};

__device__ float scale_of(const Sum& sum) {
  return sum.scale * (sum.shares != nullptr ? sigmoid(sum.shares[blockIdx.x]) : 1);
}

__device__ float block_rms_scale(const Sum& sum, int width, float squares, float* warp_squares) {
  return rms_scale(lane_sum(of_warps(lane_sum(squares), warp_squares)), width, sum.epsilon);
}

// One thread block for each row, and a thread for each four of its values, which stay in registers from sum to sum.
__global__ void __launch_bounds__(kMostSumThreads) short_sums_kernel(const __grid_constant__ Sums sums) {
  __shared__ float warp_squares[kMostSums][kWarp];
  const int col = 4 * threadIdx.x;
  const auto load = [&](bool exists, const float* row, float otherwise) {
    return exists && col < sums.width ? *reinterpret_cast<const float4*>(row + col)
                                      : float4{otherwise, otherwise, otherwise, otherwise};
  };
  const auto out_row = [&](const Sum& sum) { return sum.out + size_t{blockIdx.x} * (sums.width + sum.out_gap); };
  float4 norms[kMostSums];
  COPPICE_UNROLL
  for (int i = 0; i < kMostSums; ++i) {
    norms[i] = load(sums.all[i].norm != nullptr, sums.all[i].norm, 1);
    prefetch_floats(sums.all[i].out_scale, 1);
  }
  await_earlier_kernels();
  float4 values[kMostSums];
  float4 earlier[kMostSums];
  float out_scales[kMostSums];
  COPPICE_UNROLL
  for (int i = 0; i < kMostSums; ++i) {
    const Sum& sum = sums.all[i];
    values[i] = load(sum.values != nullptr, sum.values + size_t{blockIdx.x} * sums.width, 0);
    earlier[i] = load(sum.accumulate, out_row(sum), 0);
    out_scales[i] = sum.out_scale != nullptr ? *sum.out_scale : 1;
  }
  COPPICE_UNROLL
  for (int i = 0; i < kMostSums; ++i) {
    if (i == sums.count) break;
    const Sum& sum = sums.all[i];
    const float4 v = values[i];
    const float squares = fmaf(v.x, v.x, v.y * v.y) + fmaf(v.z, v.z, v.w * v.w);
    const float scale =
        scale_of(sum) * (sum.norm != nullptr ? block_rms_scale(sum, sums.width, squares, warp_squares[i]) : 1);
    const auto one = [&](float before, float value, float norm) {
      return (before + value * norm * scale) * out_scales[i];
    };
    const float4 result{one(earlier[i].x, v.x, norms[i].x), one(earlier[i].y, v.y, norms[i].y),
                        one(earlier[i].z, v.z, norms[i].z), one(earlier[i].w, v.w, norms[i].w)};
    if (col < sums.width) *reinterpret_cast<float4*>(out_row(sum) + col) = result;
    COPPICE_UNROLL
    for (int later = i + 1; later < kMostSums && col < sums.width; ++later) {
      if (sums.all[later].values == sum.out) values[later] = result;
      if (sums.all[later].out == sum.out && sums.all[later].accumulate) earlier[later] = result;
    }
  }
}

// One thread block for each row, of any width, and one sum.
__global__ void __launch_bounds__(kMostSumThreads) sum_kernel(const __grid_constant__ Sums sums) {
  __shared__ float warp_squares[kWarp];
  const Sum& sum = sums.all[0];
  prefetch_floats(sum.norm, sums.width);
  prefetch_floats(sum.out_scale, 1);
  await_earlier_kernels();
  const float* row = sum.values + size_t{blockIdx.x} * sums.width;
  float* out = sum.out + size_t{blockIdx.x} * (sums.width + sum.out_gap);
  const float out_scale = sum.out_scale != nullptr ? *sum.out_scale : 1;
  float scale = scale_of(sum);
  if (sum.norm != nullptr) {
    float squares = 0;
    for (int col = threadIdx.x; col < sums.width; col += blockDim.x) squares = fmaf(row[col], row[col], squares);
    scale *= block_rms_scale(sum, sums.width, squares, warp_squares);
  }
  for (int col = threadIdx.x; col < sums.width; col += blockDim.x) {
    const float value = row[col] * (sum.norm != nullptr ? sum.norm[col] : 1);
    out[col] = ((sum.accumulate ? out[col] : 0) + value * scale) * out_scale;
  }
}

bool is_short(const Sum& sum, int width) {
  const auto bits = [](const float* address) { return reinterpret_cast<uintptr_t>(address); };
  return width <= 4 * kMostSumThreads && (width | sum.out_gap) % 4 == 0 &&
         (bits(sum.values) | bits(sum.norm) | bits(sum.out)) % sizeof(float4) == 0;
}

Sum sum_of(const RowSum& sum) {
  return {sum.input.values.address, sum.input.norm.address, sum.out.address,
          sum.shares.address,       sum.out_scale.address,  sum.out_gap,
          sum.accumulate,           sum.input.epsilon,      sum.scale};
}

}  // namespace

void sum_rows(Queue& queue, std::span<const RowSum> all) {
  while (!all.empty()) {
    Sums sums{all.front().width, 1, {sum_of(all.front())}};
    const bool are_short = is_short(sums.all[0], sums.width);
    while (are_short && sums.count < std::min<int>(kMostSums, all.size()) &&
           is_short(sum_of(all[sums.count]), sums.width)) {
      sums.all[sums.count] = sum_of(all[sums.count]);
      ++sums.count;
    }
    queue.launch(are_short ? short_sums_kernel : sum_kernel, all.front().input.rows,
                 std::min(round_up(ceil_div(sums.width, 4), kWarp), kMostSumThreads), sums);
    all = all.subspan(sums.count);
  }
}

}  // namespace coppice::cuda
