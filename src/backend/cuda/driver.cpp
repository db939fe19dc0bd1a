#include "backend/cuda/driver.h"

#include "backend/cuda/launches.h"
#include "base/error.h"

namespace coppice::cuda {
namespace {

// Up to here a kernel moves bytes to or from the host, as part of a graph. A copy engine is quicker for more.
constexpr size_t kMostKernelCopyBytes = 64 << 10;

}  // namespace

Driver::Driver(const Card& card) : queue_(card) {
  check(cudaStreamCreateWithFlags(&upload_stream_, cudaStreamNonBlocking), "starting");
}

Driver::~Driver() {
  cudaStreamSynchronize(upload_stream_);
  cudaStreamDestroy(upload_stream_);
}

std::byte* Driver::allocate(size_t bytes) {
  queue_.select_card();
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocating");
  return static_cast<std::byte*>(block);
}

uint64_t Driver::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "describing itself");
  return free;
}

std::shared_ptr<std::byte> Driver::allocate_pinned(size_t bytes) {
  queue_.select_card();
  void* data = nullptr;
  if (cudaMallocHost(&data, bytes) != cudaSuccess) {
    fail(ErrorKind::kOutOfMemory, "cannot pin {} bytes of memory for the GPU: {}", bytes,
         cudaGetErrorString(cudaGetLastError()));
  }
  return {static_cast<std::byte*>(data), cudaFreeHost};
}

void Driver::copy_in(std::span<const std::byte> pinned, std::byte* to) {
  if (pinned.size() <= kMostKernelCopyBytes) {
    return copy_bytes(queue_, pinned.data(), pinned.size(), to, true);  // Later kernels read it without waiting.
  }
  check(cudaMemcpyAsync(to, pinned.data(), pinned.size(), cudaMemcpyHostToDevice, queue_.flush()), "taking data");
}

void Driver::copy_out(const std::byte* from, std::span<std::byte> pinned) {
  if (pinned.size() <= kMostKernelCopyBytes) return copy_bytes(queue_, from, pinned.size(), pinned.data());
  check(cudaMemcpyAsync(pinned.data(), from, pinned.size(), cudaMemcpyDeviceToHost, queue_.flush()), "giving results");
}

void Driver::zero(std::byte* block, size_t bytes) {
  queue_.join();  // Either side may have been using the memory.
  clear_words(queue_, block, ceil_div(bytes, sizeof(uint32_t)));
}

void Driver::wait_for(Fence fence) {
  queue_.flush();  // The GPU goes on with later work while the host looks at this.
  if (fence != 0) fences_.wait_for(fence);
}

std::shared_ptr<void> Driver::pin(std::span<std::byte> pages) {
  queue_.select_card();
  if (cudaHostRegister(pages.data(), pages.size(), cudaHostRegisterDefault) == cudaSuccess)
    return {pages.data(), cudaHostUnregister};
  cudaGetLastError();
  return nullptr;
}

uint64_t Driver::start(std::span<const std::byte> from, DevicePtr<std::byte> to) {
  queue_.select_card();
  check(cudaMemcpyAsync(to.address, from.data(), from.size(), cudaMemcpyHostToDevice, upload_stream_),
        "taking experts");
  return upload_ends_.record(upload_stream_);
}

void Driver::finish() { check(cudaStreamSynchronize(upload_stream_), "taking experts"); }

void Driver::await_uploads() {
  if (wanted_upload_ <= awaited_upload_) return;
  cudaStream_t kernels = queue_.flush();
  upload_ends_.hold_back(kernels, wanted_upload_);
  awaited_upload_ = wanted_upload_;
}

}  // namespace coppice::cuda
