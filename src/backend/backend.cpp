#include "backend/backend.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "base/system.h"

#ifdef COPPICE_HAS_CUDA
#include "backend/cuda/cuda_backend.h"
#endif

namespace coppice {

GpuInfo find_gpu() {
#ifdef COPPICE_HAS_CUDA
  return cuda::open_device().info;
#else
  fail(ErrorKind::kUnsupported, "cannot use CUDA: this program was built without it");
#endif
}

bool has_gpu_driver() {
#ifdef COPPICE_HAS_CUDA
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess && version > 0;
#else
  return false;
#endif
}

std::unique_ptr<Backend> make_backend(const std::string& device, int threads) {
  if (device == "reference") return std::make_unique<ReferenceBackend>();
#ifdef COPPICE_HAS_CUDA
  if (device == "cuda") return std::make_unique<CudaBackend>();
#else
  if (device == "cuda") find_gpu();
#endif
  if (device == "auto" || device == "cpu") {
    return std::make_unique<CpuBackend>(chosen_kernels(), threads == 0 ? available_cpus() : threads);
  }
  fail(ErrorKind::kUnsupported, "the device \"{}\" is not available (choose auto, cpu, cuda or reference)", device);
}

}  // namespace coppice
