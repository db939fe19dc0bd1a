#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {
namespace {

constexpr int kCopyThreads = 256;
constexpr size_t kMostCopyBlocks = 2048;
constexpr int kMostCopies = 96;

// Copies of one length, in chains that run side by side. Within a chain any two ranges are the same or apart, so no
// thread needs another's; the ranges of different chains are apart.
struct Copies {
  size_t length;
  int count;
  int is_fence;
  uint8_t chain_starts[kMostCopies + 8];
  struct {
    const void* from;
    void* to;
  } all[kMostCopies];
};

// A chain for each y of the grid.
template <class Unit>
__global__ void copy_kernel(const __grid_constant__ Copies copies) {
  const int first = copies.chain_starts[blockIdx.y];
  const int end = copies.chain_starts[blockIdx.y + 1];
  await_earlier_kernels(copies.is_fence);
  for (size_t i = blockIdx.x * kCopyThreads + threadIdx.x; i < copies.length; i += gridDim.x * kCopyThreads) {
    for (int copy = first; copy < end; ++copy) {
      static_cast<Unit*>(copies.all[copy].to)[i] = static_cast<const Unit*>(copies.all[copy].from)[i];
    }
  }
  if (copies.is_fence) __threadfence();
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

enum class Meeting { kApart, kInLastChain, kClash };

Meeting meeting_of(const Copies& copies, int chains, const void* address, size_t bytes) {
  const uintptr_t last_byte = reinterpret_cast<uintptr_t>(address) + bytes - 1;
  const auto overlaps = [&](const void* other) {
    return last_byte - reinterpret_cast<uintptr_t>(other) < 2 * bytes - 1;
  };
  Meeting meeting = Meeting::kApart;
  for (int i = 0; i < copies.count; ++i) {
    const auto [from, to] = copies.all[i];
    if (!overlaps(from) && !overlaps(to)) continue;
    const bool is_whole = (from == address || !overlaps(from)) && (to == address || !overlaps(to));
    if (!is_whole || i < copies.chain_starts[chains - 1]) return Meeting::kClash;
    meeting = Meeting::kInLastChain;
  }
  return meeting;
}

template <class Unit>
void copy_units(Queue& queue, const void* from, size_t bytes, void* to, bool is_fence) {
  const size_t length = bytes / sizeof(Unit);
  const auto [last, grid] = queue.last_launch(copy_kernel<Unit>);
  const Meeting meeting =
      last == nullptr || last->length != length || last->count == kMostCopies
          ? Meeting::kClash
          : std::max(meeting_of(*last, grid->y, from, bytes), meeting_of(*last, grid->y, to, bytes));
  if (meeting == Meeting::kClash) {
    queue.launch(copy_kernel<Unit>, copy_blocks(length), kCopyThreads, {length, 1, is_fence, {0, 1}, {{from, to}}});
  } else {
    last->is_fence |= is_fence;
    last->all[last->count++] = {from, to};
    grid->y += meeting == Meeting::kApart ? 1 : 0;
    last->chain_starts[grid->y] = last->count;
  }
  if (is_fence) queue.fence();
}

}  // namespace

cudaError_t load_a_kernel(cudaFuncAttributes& attributes) { return cudaFuncGetAttributes(&attributes, clear_kernel); }

void copy_bytes(Queue& queue, const void* from, size_t bytes, void* to, bool is_fence) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes;
  if (bits % sizeof(uint4) == 0) return copy_units<uint4>(queue, from, bytes, to, is_fence);
  if (bits % sizeof(uint32_t) == 0) return copy_units<uint32_t>(queue, from, bytes, to, is_fence);
  copy_units<uint8_t>(queue, from, bytes, to, is_fence);
}

void clear_words(Queue& queue, void* words, size_t count) {
  queue.launch(clear_kernel, copy_blocks(count), kCopyThreads, {static_cast<uint32_t*>(words), count});
}

}  // namespace coppice::cuda
