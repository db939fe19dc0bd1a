#pragma once

#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {

constexpr int kDimRun = 32;  // Heads are padded with zeros to a multiple of this.
constexpr int kMostHeadDim = 512;

// A page is [keys, values][head][slot][padded dim]. For int8, [keys, values][head][slot] scales follow.
struct KvLayout {
  const DevicePtr<std::byte>* table;
  int heads;
  int dims;
  int padded_dims;
  int element_bytes;

  __host__ __device__ int vector_bytes() const { return padded_dims * element_bytes; }
  __host__ __device__ int page_vectors() const { return 2 * heads * kPageSlots; }
  __device__ int key_to_value() const { return heads * kPageSlots * vector_bytes(); }
  // As read_early does, it passes the L1 cache by.
  __device__ std::byte* page(int slot) const {
    return reinterpret_cast<std::byte*>(__ldcg(reinterpret_cast<const unsigned long long*>(table) + slot / kPageSlots));
  }
  // Heads from `heads` on are the values'.
  __device__ std::byte* vector(int head, int slot) const {
    return page(slot) + (head * kPageSlots + slot % kPageSlots) * vector_bytes();
  }
  __device__ float* scale(int head, int slot) const {
    return reinterpret_cast<float*>(page(slot) + page_vectors() * vector_bytes()) + head * kPageSlots +
           slot % kPageSlots;
  }
};

inline KvLayout kv_layout(const KvPages& cache) {
  const auto [heads, dims, type] = cache.shape;
  return {cache.table.address, heads, dims, round_up(dims, kDimRun), type == KvType::kF16 ? 2 : 1};
}

// Normalises and turns the rows' heads, stores their keys and values, and writes their queries as
// [row][head][high, low][padded dim].
void store_heads(Queue& queue, const Attention& attention, __half* queries);

}  // namespace coppice::cuda
