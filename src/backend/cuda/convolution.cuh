#pragma once

#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {

struct Convolving {
  const RowPlace* places;
  const float* weights;
  const float* bias;
  const float* projected;
  const float* history;
  float* inputs;
  float* out;
  int first_node;
  int channels;
  int taps;
  int gated;
};

constexpr int kUsualTaps = 4;

// If the last launch is a plain convolution of that many taps and no bias, over just these rows from node 0 and into
// `out`, cancels it and leaves its work to the caller. Otherwise the result has no weights.
Convolving take_over_convolution(Queue& queue, const NodeRows& rows, const float* out, int channels);

}  // namespace coppice::cuda
