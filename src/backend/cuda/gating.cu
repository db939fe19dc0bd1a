#include "backend/cuda/gating.cuh"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr int kGateWarps = 8;

__global__ void gate_kernel(const Gating g) {
  constexpr int kRuns = kMostGatedDims / kGatedRun;
  const size_t head = blockIdx.x * kGateWarps + warp_index();
  const auto load = [&](const float* row, int run) {
    return load_quad(row, run * kGatedRun + 4 * lane_index(), g.dims);
  };
  const float4 weights[kRuns] = {load(g.norm, 0), load(g.norm, 1)};
  await_earlier_kernels();
  if (head >= g.heads) return;
  float* row = g.values + head * g.dims;
  const float4 values[kRuns] = {load(row, 0), load(row, 1)};
  const float4 gates[kRuns] = {load(g.gates + head * g.dims, 0), load(g.gates + head * g.dims, 1)};
  const float squares = lane_sum(g.add_squares(values[1], g.add_squares(values[0], 0)));
  COPPICE_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    const float4 v = g.gated(values[run], gates[run], weights[run], squares);
    int dim = run * kGatedRun + 4 * lane_index();
    for (const float value : {v.x, v.y, v.z, v.w}) {
      if (dim < g.dims) row[dim++] = value;
    }
  }
}

}  // namespace

void gate_heads(Queue& queue, const Gating& gating) {
  queue.launch(gate_kernel, ceil_div(gating.heads, kGateWarps), kGateWarps * kWarp, gating);
}

}  // namespace coppice::cuda
