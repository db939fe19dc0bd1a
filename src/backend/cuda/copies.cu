#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {
namespace {

constexpr int kCopyThreads = 256;
constexpr size_t kMostCopyBlocks = 2048;
constexpr int kMostCopies = 4;

// Copies of one length, made in order. Any two of their ranges are the same or apart, so no thread needs another's.
struct Copies {
  const void* from[kMostCopies];
  void* to[kMostCopies];
  size_t length;
  int count;
  int from_host;  // Later kernels read what the host wrote without waiting, so they may not start early.
};

template <class Unit>
__global__ void copy_kernel(const __grid_constant__ Copies copies) {
  await_earlier_kernels(!copies.from_host);
  for (size_t i = blockIdx.x * kCopyThreads + threadIdx.x; i < copies.length; i += gridDim.x * kCopyThreads) {
    for (int copy = 0; copy < copies.count; ++copy) {
      static_cast<Unit*>(copies.to[copy])[i] = static_cast<const Unit*>(copies.from[copy])[i];
    }
  }
}

struct Clearing {
  uint32_t* words;
  size_t count;
};

__global__ void clear_kernel(const Clearing clearing) {
  await_earlier_kernels();
  for (size_t i = blockIdx.x * kCopyThreads + threadIdx.x; i < clearing.count; i += gridDim.x * kCopyThreads) {
    clearing.words[i] = 0;
  }
}

unsigned copy_blocks(size_t length) { return std::min(ceil_div<size_t>(length, kCopyThreads), kMostCopyBlocks); }

bool can_join(const Copies& copies, const void* address, size_t bytes) {
  const auto is_clear_of = [&](const void* other) {
    const auto a = reinterpret_cast<uintptr_t>(address);
    const auto b = reinterpret_cast<uintptr_t>(other);
    return a == b || a + bytes <= b || b + bytes <= a;
  };
  for (int i = 0; i < copies.count; ++i) {
    if (!is_clear_of(copies.from[i]) || !is_clear_of(copies.to[i])) return false;
  }
  return true;
}

template <class Unit>
void copy_units(Queue& queue, const void* from, size_t bytes, void* to, bool from_host) {
  const size_t length = bytes / sizeof(Unit);
  Copies* last = queue.last_launch(copy_kernel<Unit>);
  if (last == nullptr || last->length != length || last->count == kMostCopies || !can_join(*last, from, bytes) ||
      !can_join(*last, to, bytes)) {
    return queue.launch(copy_kernel<Unit>, copy_blocks(length), kCopyThreads, {{from}, {to}, length, 1, from_host});
  }
  last->from_host |= from_host;
  last->from[last->count] = from;
  last->to[last->count++] = to;
}

}  // namespace

void copy_bytes(Queue& queue, const void* from, size_t bytes, void* to, bool from_host) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes;
  if (bits % sizeof(uint4) == 0) return copy_units<uint4>(queue, from, bytes, to, from_host);
  if (bits % sizeof(uint32_t) == 0) return copy_units<uint32_t>(queue, from, bytes, to, from_host);
  copy_units<uint8_t>(queue, from, bytes, to, from_host);
}

void clear_words(Queue& queue, void* words, size_t count) {
  queue.launch(clear_kernel, copy_blocks(count), kCopyThreads, {static_cast<uint32_t*>(words), count});
}

}  // namespace coppice::cuda
