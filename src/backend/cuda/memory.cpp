#include "backend/cuda/memory.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/device.h"
#include "base/error.h"
#include "base/types.h"

namespace coppice::cuda {
namespace {

constexpr size_t kBlockAlignment = 256;
constexpr uint64_t kMostSpareBytes = 64 << 20;

}  // namespace

Pinned allocate_pinned(size_t bytes) {
  void* data = nullptr;
  if (cudaMallocHost(&data, bytes) != cudaSuccess) {
    fail(ErrorKind::kOutOfMemory, "cannot pin {} bytes of memory for the GPU: {}", bytes,
         cudaGetErrorString(cudaGetLastError()));
  }
  return Pinned(static_cast<std::byte*>(data));
}

Memory::~Memory() {
  for (const auto& [bytes, block] : spares_) cudaFree(block);
}

Buffer Memory::allocate(size_t bytes) {
  const size_t size = round_up(std::max<size_t>(bytes, 1), kBlockAlignment);
  std::byte* block = take(size);
  in_use_ += size;
  return {{block, [this, size](std::byte* released) { release(released, size); }}, bytes};
}

std::byte* Memory::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto spare = spares_.extract(bytes)) {
    spare_bytes_ -= bytes;
    return spare.mapped();
  }
  free_spares(kMostSpareBytes);
  void* block = nullptr;
  cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    free_spares(0);
    status = cudaMalloc(&block, bytes);
    cudaGetLastError();
  }
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    fail(ErrorKind::kOutOfMemory, "the GPU is out of memory: {} MiB more are needed, and {} of its {} MiB are free",
         ceil_div<size_t>(bytes, 1 << 20), free >> 20, total >> 20);
  }
  check(status, "allocating");
  return static_cast<std::byte*>(block);
}

void Memory::release(std::byte* block, size_t bytes) {
  const std::lock_guard lock(mutex_);
  spares_.emplace(bytes, block);
  spare_bytes_ += bytes;
  in_use_ -= bytes;
}

void Memory::free_spares(uint64_t kept_bytes) {
  if (spare_bytes_ > kept_bytes) queue_.wait();
  while (spare_bytes_ > kept_bytes) {
    const auto largest = spares_.extract(std::prev(spares_.end()));
    mirrors_.erase(mirrors_.lower_bound(largest.mapped()), mirrors_.lower_bound(largest.mapped() + largest.key()));
    spare_bytes_ -= largest.key();
    cudaFree(largest.mapped());
  }
}

std::byte* Memory::mirror(const std::byte* address, size_t bytes) {
  Mirror& mirror = mirrors_[address];
  if (mirror.bytes < bytes) {
    mirror = {};
    mirror = {allocate_pinned(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
  }
  return mirror.memory.get();
}

}  // namespace coppice::cuda
