#pragma once

#include <cuda_runtime_api.h>

namespace coppice::cuda {

// Throws kOutOfMemory or kIo, saying what was being done.
void check(cudaError_t status, const char* doing);

}  // namespace coppice::cuda
