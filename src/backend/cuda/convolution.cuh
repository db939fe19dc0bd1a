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

Convolving convolving_of(const Convolution& convolution);

}  // namespace coppice::cuda
