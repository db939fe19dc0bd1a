#include "backend/cuda/status.h"

#include "base/error.h"

namespace coppice::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  if (status == cudaErrorMemoryAllocation) fail(ErrorKind::kOutOfMemory, "the GPU ran out of memory while {}", doing);
  fail(ErrorKind::kIo, "the GPU failed while {}: {}", doing, cudaGetErrorString(status));
}

}  // namespace coppice::cuda
