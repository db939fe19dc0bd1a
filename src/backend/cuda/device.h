#pragma once

#include <cuda_runtime_api.h>

#include "backend/gpu.h"

namespace coppice::cuda {

// Throws kOutOfMemory or kIo, saying what was being done.
void check(cudaError_t status, const char* doing);
// For a size that the kernels cannot take: throws kUnsupported if `value` is above `most`.
void check_at_most(int value, int most, const char* what);

struct Device {
  GpuInfo info;
  int multiprocessors = 0;
  int shared_bytes = 0;
  bool overlaps_kernels = false;  // A kernel may start before the one that it follows has ended.
  bool has_warpgroups = false;    // The card has the instructions of warpgroup.cuh, and the build has code for it.
};

// The first GPU that CUDA shows. Throws kUnsupported as find_gpu does.
Device open_device();

}  // namespace coppice::cuda
