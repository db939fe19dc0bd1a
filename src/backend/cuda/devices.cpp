#include "backend/cuda/devices.h"

#include "backend/cuda/cuda_backend.h"
#include "base/error.h"

namespace coppice::cuda {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;
// The driver grows as kernels are loaded and graphs are made. Both were measured on an H100.
constexpr uint64_t kDriverGrowthBytes = 304 * kMebibyte;
constexpr uint64_t kHostDriverBytes = 384 * kMebibyte;
constexpr uint64_t kMarginBytes = 16 * kMebibyte;
constexpr uint64_t kDesktopMarginBytes = 512 * kMebibyte;  // For a card that drives a display.

// The first release of NVIDIA's driver for each major version of CUDA.
constexpr int kOldestDriver = CUDART_VERSION >= 13000 ? 580 : 525;

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describing itself");
  return properties;
}

// What is in use may be other programs' too, so it counts only as far as a context can take on a card of this size.
uint64_t context_bytes(uint64_t used, int multiprocessors) {
  return std::min(used, (256 + 3 * static_cast<uint64_t>(multiprocessors)) * kMebibyte);
}

}  // namespace

DeviceInfo on_card(DeviceInfo device, const Card& card) {
  // Enough rows to give each multiprocessor a few pieces of every product.
  device.chunk_rows = card.multiprocessors >= 64 ? 2048 : 512;
  device.make_backend = [card](const DeviceInfo& self) { return std::make_unique<CudaBackend>(self, card); };
  return device;
}

bool has_driver() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess && version > 0;
}

int device_count() {
  if (!has_driver()) fail(ErrorKind::kUnsupported, "cannot use CUDA: no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the NVIDIA driver is too old; install release {} or later",
         kOldestDriver);
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the NVIDIA driver finds no GPU");
  }
  if (status != cudaSuccess) fail(ErrorKind::kUnsupported, "cannot use CUDA: {}", cudaGetErrorString(status));
  return count;
}

DeviceInfo describe(int index) {
  const cudaDeviceProp properties = properties_of(index);
  DeviceInfo device;
  device.kind = "cuda";
  device.id = fmt::format("{}:{}", device.kind, index);
  device.name = properties.name;
  if (properties.major < 8) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the {} is not supported (compute capability {}.{}; 8.0 is needed)",
         device.name, properties.major, properties.minor);
  }
  int version = 0;
  cudaDriverGetVersion(&version);
  device.driver = fmt::format("NVIDIA, for CUDA {}.{}", version / 1000, version % 1000 / 10);
  device.is_gpu = true;
  device.unified = false;
  device.exact_experts = true;
  device.records_steps = true;
  device.memory_bytes = properties.totalGlobalMem;
  device.host_driver_bytes = kHostDriverBytes;
  device.limits = kLimits;
  device.kv_page_bytes = kv_page_bytes;
  device.delta_state_bytes = delta_state_bytes;
  device.scratch_bytes = CudaBackend::scratch_bytes;
  return device;
}

DeviceInfo start(int index) {
  DeviceInfo device = describe(index);
  cudaFuncAttributes code{};
  cudaError_t status = cudaSetDevice(index);
  if (status == cudaSuccess) status = load_a_kernel(code);
  cudaGetLastError();
  if (status == cudaErrorUnsupportedPtxVersion) {
    fail(ErrorKind::kUnsupported, "cannot use CUDA: the {} needs an NVIDIA driver for CUDA {}.{} or later", device.name,
         CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  if (status != cudaSuccess)
    fail(ErrorKind::kUnsupported, "cannot use CUDA on the {}: {}", device.name, cudaGetErrorString(status));

  const cudaDeviceProp properties = properties_of(index);
  size_t free = 0;
  size_t total = 0;
  int has_display = 0;
  check(cudaMemGetInfo(&free, &total), "starting");
  check(cudaDeviceGetAttribute(&has_display, cudaDevAttrKernelExecTimeout, index), "starting");
  const uint64_t context = context_bytes(total - free, properties.multiProcessorCount);
  const uint64_t margin = has_display != 0 ? kDesktopMarginBytes : kMarginBytes;
  device.driver_bytes = context + kDriverGrowthBytes + gpu::Memory::kMostSpareBytes;
  device.free_bytes = free + context - std::min<uint64_t>(free, margin);
  // Overlapped kernels rest on what Hopper cards were seen to do, so only their own code gets them.
  const bool is_hopper = code.ptxVersion == 90;
  const auto shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin);
  return on_card(device, {index, properties.multiProcessorCount, shared_bytes, is_hopper, is_hopper,
                          shared_bytes < kMuchSharedBytes});
}

}  // namespace coppice::cuda
