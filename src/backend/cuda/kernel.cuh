#pragma once

#include <cuda_fp16.h>

#include "backend/cuda/launches.h"
#include "format/rotation.h"

#define COPPICE_UNROLL _Pragma("unroll")

// What all kernels share.
namespace coppice::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr float kLargestHalf = 65504;

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Lets the next kernel start, unless told to hold it back, and then waits until all earlier ones have ended. Some
// thread of every kernel calls it, and any thread must before it writes global memory. Until then it may prefetch
// anything, but read only what was written before a fence (Queue::fence), as all that comes from the host is.
__device__ inline void await_earlier_kernels(bool holds_next_back = false) {
  if (!holds_next_back) let_next_kernel_start();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Also before that wait, this reads what a kernel computed, if one in between held the next back until its own wait was
// over. It passes the L1 cache by, since that may still have what an earlier kernel read at the address.
template <class Words>
__device__ Words read_early(const Words* address) {
  Words words;
  COPPICE_UNROLL
  for (int i = 0; i < sizeof(Words) / sizeof(int); ++i) {
    const int word = __ldcg(reinterpret_cast<const int*>(address) + i);
    memcpy(reinterpret_cast<int*>(&words) + i, &word, sizeof(int));
  }
  return words;
}

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Called by a whole thread block. The address may be null.
__device__ inline void prefetch_floats(const float* values, int count) {
  if (values == nullptr) return;
  for (int i = threadIdx.x * 8; i < count; i += blockDim.x * 8) prefetch(values + i);
}

__device__ inline uint32_t shared_address(const void* address) { return __cvta_generic_to_shared(address); }

// Starts copying 16 bytes into shared memory.
__device__ inline void copy_async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// A cache policy for weights that a pass reads once. They then leave code, tables and small vectors in the L2 cache.
__device__ inline uint64_t read_once() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// Ends a group of the thread's copies.
__device__ inline void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int GroupsLeft>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(GroupsLeft) : "memory");
}

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }

// Over each aligned run of `Lanes` lanes, all of which get the same result.
template <int Lanes = kWarp>
__device__ float lane_sum(float value) {
  COPPICE_UNROLL
  for (int step = 1; step < Lanes; step *= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <int Lanes = kWarp>
__device__ float lane_max(float value) {
  COPPICE_UNROLL
  for (int step = 1; step < Lanes; step *= 2) value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// Called by a whole thread block, with a value for each warp. Lane i gets warp i's, or 0 if there is none.
__device__ inline float of_warps(float own, float* shared) {
  if (lane_index() == 0) shared[warp_index()] = own;
  __syncthreads();
  return lane_index() < blockDim.x / kWarp ? shared[lane_index()] : 0;
}

// The sum over the warp's lanes up to this one.
template <class Number>
__device__ Number lane_sum_through(Number through) {
  for (int step = 1; step < kWarp; step *= 2) {
    const Number before = __shfl_up_sync(kAllLanes, through, step);
    through += lane_index() >= step ? before : 0;
  }
  return through;
}

// One stage of a Hadamard transform, between lanes `step` apart.
__device__ inline float lane_butterfly(float value, int step) {
  const float other = __shfl_xor_sync(kAllLanes, value, step);
  return fmaf(value, (threadIdx.x & step) != 0 ? -1.0F : 1.0F, other);
}

__device__ inline float rotation_factor(uint64_t signs, int col) {
  return ((signs >> col) & 1) != 0 ? -kHadamardScale : kHadamardScale;
}

__device__ inline float4 times(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }

// Of each 32 columns, of which eight neighbouring lanes have four each.
__device__ inline float4 hadamard(float4 v) {
  v = {v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w};
  v = {v.x + v.z, v.y + v.w, v.x - v.z, v.y - v.w};
  COPPICE_UNROLL
  for (int step = 1; step < 8; step *= 2) {
    v = {lane_butterfly(v.x, step), lane_butterfly(v.y, step), lane_butterfly(v.z, step), lane_butterfly(v.w, step)};
  }
  return v;
}

// Those of four columns, from that one of a block on.
__device__ inline float4 rotation_factors(uint64_t signs, int col) {
  signs >>= col;
  return {rotation_factor(signs, 0), rotation_factor(signs, 1), rotation_factor(signs, 2), rotation_factor(signs, 3)};
}

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }
__device__ inline float rms_scale(float squares, int count, float epsilon) {
  return rsqrtf(__fdividef(squares, count) + epsilon);
}

// Zeros beyond the row's end.
__device__ inline float4 load_quad(const float* row, int first, int cols) {
  if (first + 4 <= cols && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) [[likely]] {
    return *reinterpret_cast<const float4*>(row + first);
  }
  const auto at = [&](int i) { return first + i < cols ? row[first + i] : 0; };
  return {at(0), at(1), at(2), at(3)};
}

// Bits that sort as the floats do, with both zeros alike.
__device__ inline uint32_t ordered(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

__device__ inline float unordered(uint32_t bits) { return __uint_as_float(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits); }

__device__ inline __half2 as_halves(uint32_t bits) { return *reinterpret_cast<const __half2*>(&bits); }
__device__ inline uint32_t as_bits(__half2 halves) { return *reinterpret_cast<const uint32_t*>(&halves); }

// Two floats as the sums of two pairs of f16, which keeps 22 bits of each.
struct SplitPair {
  uint32_t high;
  uint32_t low;
};

__device__ inline SplitPair split_pair(float a, float b) {
  const __half2 high = __floats2half2_rn(a, b);
  return {as_bits(high), as_bits(__floats2half2_rn(a - __low2float(high), b - __high2float(high)))};
}

// sums (16 by 8) += a (16 by 16) b (16 by 8), on a tensor core. With g = lane / 4 and t = lane % 4, a lane has the same
// four of the 16 terms from row g of `a` (a0, a2), row g + 8 (a1, a3) and column g of `b`; and it has columns 2t and
// 2t + 1 of rows g and g + 8 of the sums.
__device__ inline void mma(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
                           uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// The same over 32 terms, of which a lane has eight.
__device__ inline void mma(float (&sums)[4], uint4 upper_row, uint4 lower_row, uint4 column) {
  mma(sums, upper_row.x, lower_row.x, upper_row.y, lower_row.y, column.x, column.y);
  mma(sums, upper_row.z, lower_row.z, upper_row.w, lower_row.w, column.z, column.w);
}

// start + a (16 by 32) b (32 by 8), of signed bytes. Lanes hold them as for the f16 products, eight terms each.
__device__ inline int4 integer_mma(uint2 upper_row, uint2 lower_row, uint2 column, int start) {
  int4 sums;
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10};"
      : "=r"(sums.x), "=r"(sums.y), "=r"(sums.z), "=r"(sums.w)
      : "r"(upper_row.x), "r"(lower_row.x), "r"(upper_row.y), "r"(lower_row.y), "r"(column.x), "r"(column.y),
        "r"(start));
  return sums;
}

__device__ inline int lowest_bit(uint64_t bits) { return __ffsll(static_cast<long long>(bits)) - 1; }
__device__ inline int highest_bit(uint64_t bits) { return 63 - __clzll(static_cast<long long>(bits)); }

// The place of the set bit that has `count` others below it.
__device__ inline int nth_bit(uint64_t bits, int count) {
  for (; count > 0; --count) bits &= bits - 1;
  return lowest_bit(bits);
}

}  // namespace coppice::cuda
