#include <algorithm>

#include "backend/cuda/kernel.cuh"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr int kMostRouteThreads = 1024;
constexpr int kRankLanes = 4;  // They share the count of the experts that beat one.

struct Pick {
  int expert;
  float logit;
  float scale;
};

// One thread block for each row. An expert's rank is the count of those that beat it.
__global__ void __launch_bounds__(kMostRouteThreads) route_kernel(const __grid_constant__ Routing routing) {
  extern __shared__ uint4 all_keys[];  // Padded with zeros, which beat nothing.
  __shared__ Pick picks[kWarp];
  prefetch_floats(routing.selection_bias.address, routing.experts);
  prefetch_floats(routing.expert_scales.address, routing.experts);
  auto* keys = reinterpret_cast<uint32_t*>(all_keys);
  const int padded = (routing.experts + kWarp - 1) / kWarp * kWarp;
  const float* logits = routing.logits.address + size_t{blockIdx.x} * routing.experts;
  const float* bias = routing.selection_bias.address;
  const float* scales = routing.expert_scales.address;
  await_earlier_kernels();
#pragma unroll 1
  for (int expert = threadIdx.x; expert < padded; expert += blockDim.x) {
    const int at = min(expert, routing.experts - 1);
    const float logit = logits[at];
    const float value = bias == nullptr ? logit : (routing.sigmoid ? sigmoid(logit) : logit) + bias[at];
    keys[expert] = expert < routing.experts ? max(ordered(value), 1U) : 0;
  }
  __syncthreads();
#pragma unroll 1
  for (int expert = threadIdx.x / kRankLanes; expert < padded; expert += blockDim.x / kRankLanes) {
    const int at = min(expert, routing.experts - 1);
    const Pick pick{expert, logits[at], scales != nullptr ? scales[at] : 1};
    const uint32_t own = keys[expert];
    int rank = 0;
#pragma unroll 2
    for (int first = threadIdx.x % kRankLanes * 4; first < padded; first += kRankLanes * 4) {
      const uint4 four = all_keys[first / 4];
      int other = first;
      for (const uint32_t key : {four.x, four.y, four.z, four.w}) rank += key > own - (other++ < expert ? 1 : 0);
    }
    for (int step = 1; step < kRankLanes; step *= 2) rank += __shfl_xor_sync(kAllLanes, rank, step);
    if (threadIdx.x % kRankLanes == 0 && expert < routing.experts && rank < routing.active) picks[rank] = pick;
  }
  __syncthreads();
  if (warp_index() != 0) return;

  const bool has_route = lane_index() < routing.active;
  const Pick own = picks[has_route ? lane_index() : 0];
  const auto score = [&](float logit) { return routing.sigmoid ? sigmoid(logit) : expf(logit - picks[0].logit); };
  const float weight = has_route ? score(own.logit) : 0;
  float total = weight;
  if (!routing.sigmoid && !routing.renormalize) {
    total = 0;
#pragma unroll 1
    for (int expert = lane_index(); expert < routing.experts; expert += kWarp) total += score(logits[expert]);
  }
  total = lane_sum(total);
  if (routing.sigmoid) total = routing.renormalize ? total + 1e-6F : 1;
  int place = 0;
#pragma unroll 2
  for (int i = 0; i < routing.active; ++i) place += picks[i].expert < own.expert ? 1 : 0;
  if (!has_route) return;
  routing.routes.address[blockIdx.x * routing.active + place] = {own.expert,
                                                                 weight * (routing.scale / total * own.scale)};
}

}  // namespace

void route(Queue& queue, const Routing& routing) {
  static_assert(kLimits.active_experts <= kWarp);
  const int padded = round_up(routing.experts, kWarp);
  queue.launch(route_kernel, routing.rows, std::min(kRankLanes * padded, kMostRouteThreads), routing,
               sizeof(uint32_t) * padded);
}

}  // namespace coppice::cuda
