#include "backend/cuda/convolution.cuh"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr int kConvolutionThreads = 256;

__global__ void convolve_kernel(const Convolving c) {
  constexpr int kAtOnce = 4;
  const size_t channels = c.channels;
  const int channel = min(blockIdx.y * kConvolutionThreads + threadIdx.x, c.channels - 1);
  for (int tap = 0; tap < c.taps && blockIdx.x == 0 && channel % 8 == 0; ++tap) {
    prefetch(c.weights + tap * channels + channel);
    if (tap > 0) prefetch(c.history + (tap - 1) * channels + channel);
  }
  uint64_t branch = c.places[blockIdx.x].branch;
  await_earlier_kernels();
  if (blockIdx.y * kConvolutionThreads + threadIdx.x >= channels) return;
  const auto projected = [&](int row) { return c.projected + row * channels * (c.gated ? 3 : 1) + channel; };
  // Nodes below 0 are the history's. This pass's inputs are read at their source, since others are yet to store them.
  int node = c.first_node + blockIdx.x;
  float own = 0;
  float sum = c.bias != nullptr ? c.bias[channel] : 0;
#pragma unroll 1
  for (int newest = c.taps - 1; newest >= 0; newest -= kAtOnce) {
    float values[kAtOnce];
    float gates[kAtOnce];
    float weights[kAtOnce];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float* source = node >= c.first_node ? projected(node - c.first_node)
                            : node >= 0          ? c.inputs + node * channels + channel
                                                 : c.history + (c.taps - 1 + node) * channels + channel;
      values[i] = i <= newest ? *source : 0;
      gates[i] = i <= newest && c.gated && node >= c.first_node ? source[2 * channels] : 1;
      weights[i] = i <= newest ? c.weights[(newest - i) * channels + channel] : 0;
      if (branch != 0) branch ^= uint64_t{1} << node;
      node = branch != 0 ? highest_bit(branch) : node - 1;
    }
    if (newest == c.taps - 1) own = values[0] * gates[0];
    COPPICE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) sum = fmaf(values[i] * gates[i], weights[i], sum);
  }
  c.inputs[(c.first_node + blockIdx.x) * channels + channel] = own;
  c.out[blockIdx.x * channels + channel] = sum * (c.gated ? projected(blockIdx.x)[channels] : sigmoid(sum));
}

}  // namespace

Convolving convolving_of(const Convolution& c) {
  return {c.rows.places.address,
          c.weights.address,
          c.bias.address,
          c.projected.address,
          c.history.address,
          c.inputs.address,
          c.out.address,
          c.rows.first_node,
          c.channels,
          c.taps,
          c.gated};
}

void convolve(Queue& queue, const Convolution& c) {
  queue.launch(convolve_kernel, dim3(c.rows.count, ceil_div(c.channels, kConvolutionThreads)), kConvolutionThreads,
               convolving_of(c));
}

}  // namespace coppice::cuda
