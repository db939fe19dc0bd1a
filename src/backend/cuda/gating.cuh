#pragma once

#include "backend/cuda/kernel.cuh"

// The end of a DeltaNet: each head is normalised and gated in place. A warp takes a head, and a lane four dimensions
// of every kGatedRun.
namespace coppice::cuda {

constexpr int kGatedRun = 4 * kWarp;
constexpr int kMostGatedDims = 2 * kGatedRun;

struct Gating {
  const float* gates;
  const float* norm;
  float* values;
  int heads;  // Of all rows.
  int dims;
  float scale;
  float epsilon;

  __device__ float add_squares(float4 v, float squares) const {
    for (const float value : {v.x, v.y, v.z, v.w}) squares = fmaf(value * scale, value * scale, squares);
    return squares;
  }
  __device__ float4 gated(float4 v, float4 gate, float4 weight, float squares) const {
    const float rms = rms_scale(squares, dims, epsilon);
    const auto one = [&](float value, float g, float w) { return value * scale * rms * w * g * sigmoid(g); };
    return {one(v.x, gate.x, weight.x), one(v.y, gate.y, weight.y), one(v.z, gate.z, weight.z),
            one(v.w, gate.w, weight.w)};
  }
};

void gate_heads(Queue& queue, const Gating& gating);
// Gates the heads of that many rows and projects them, where it can in the launch that prepares the inputs.
void gate_and_project(Context& context, const Gating& gating, int rows, const Projection& projection);

}  // namespace coppice::cuda
