#include "backend/cuda/device.h"

#include "base/error.h"

namespace coppice::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  if (status == cudaErrorMemoryAllocation) fail(ErrorKind::kOutOfMemory, "the GPU ran out of memory while {}", doing);
  fail(ErrorKind::kIo, "the GPU failed while {}: {}", doing, cudaGetErrorString(status));
}

void check_at_most(int value, int most, const char* what) {
  if (value > most) fail(ErrorKind::kUnsupported, "on a GPU {} can be at most {}, not {}", what, most, value);
}

Device open_device() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: no NVIDIA driver is installed");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorKind::kUnsupported,
         "cannot use CUDA: the NVIDIA driver is too old (it has CUDA {}.{}, and {}.0 is needed)", driver / 1000,
         driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the NVIDIA driver finds no GPU");
  }
  if (status != cudaSuccess) fail(ErrorKind::kUnsupported, "cannot use CUDA: {}", cudaGetErrorString(status));

  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, 0), "describing itself");
  const std::string name = card.name;
  if (card.major < 8) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the {} is not supported (compute capability {}.{}; 8.0 is needed)",
         name, card.major, card.minor);
  }
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "starting");
  return {{name, total, free},
          card.multiProcessorCount,
          static_cast<int>(card.sharedMemPerBlockOptin),
          card.major >= 9,
          COPPICE_CUDA_HAS_SM90 && card.major == 9 && card.minor == 0};
}

}  // namespace coppice::cuda
