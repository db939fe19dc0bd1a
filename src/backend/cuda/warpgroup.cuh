#pragma once

#include "backend/cuda/products.cuh"

// Instructions that only compute capability 9.0 has: bulk copies into shared memory, and products by four warps at
// once.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace coppice::cuda {

// True in one lane of the warp, all of which must call it.
__device__ inline bool is_elected() {
  int elected = 0;
  asm volatile("{ .reg .pred one; elect.sync _|one, -1; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

// Opens whenever so many threads have arrived and the bytes that they expect have come. Its rounds go by parity.
struct Barrier {
  uint32_t address;  // Of eight bytes of shared memory.

  __device__ void start(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __device__ void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  __device__ void await(int parity) const {
    asm volatile(
        "{ .reg .pred open; again: mbarrier.try_wait.parity.shared::cta.b64 open, [%0], %1; @!open bra again; }"
        :
        : "r"(address), "r"(parity)
        : "memory");
  }
  // Starts copying a multiple of 16 bytes, which count when they have come.
  template <bool ReadOnce>
  __device__ void copy(void* to, const void* from, int bytes) const {
#define COPPICE_BULK_COPY "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
    if constexpr (ReadOnce) {
      asm volatile(COPPICE_BULK_COPY ".L2::cache_hint [%0], [%1], %2, [%3], %4;"
                   :
                   : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(address), "l"(read_once())
                   : "memory");
    } else {
      asm volatile(COPPICE_BULK_COPY " [%0], [%1], %2, [%3];"
                   :
                   : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(address)
                   : "memory");
    }
  }
};

// A warpgroup's products run while its warps go on. Their sums and operands must be left alone until they are awaited.
__device__ inline void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void close_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int GroupsLeft>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(GroupsLeft) : "memory");
}

// Keeps the compiler from moving the use of these registers past that point.
template <int Count>
__device__ __forceinline__ void pin(float (&sums)[Count]) {
  COPPICE_UNROLL
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

#define COPPICE_FOUR_SUMS(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define COPPICE_16_SUMS(at) \
  COPPICE_FOUR_SUMS(at), COPPICE_FOUR_SUMS(at + 4), COPPICE_FOUR_SUMS(at + 8), COPPICE_FOUR_SUMS(at + 12)
#define COPPICE_WGMMA(rows, operands, ...)                                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32.f16.f16 " operands ", 1, 1, 1, 0;" \
               : __VA_ARGS__                                                                         \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b))

// For each warp, what mma does with `a` and each 8 rows of a swizzled operand (products.cuh), bit for bit. The 16 terms
// of its first row are that many uint4 into shared memory.
template <int Count>
__device__ __forceinline__ void warpgroup_mma(float (&sums)[Count], uint4 a, uint32_t terms) {
  const uint64_t b = uint64_t{1} << 62 | uint64_t{kSwizzleBytes / sizeof(uint4)} << 32 | terms;
  if constexpr (Count == 16) {
    COPPICE_WGMMA(32, "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20",
                  COPPICE_16_SUMS(0));
  } else {
    static_assert(Count == 32);
    COPPICE_WGMMA(64,
                  "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,"
                  "%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36",
                  COPPICE_16_SUMS(0), COPPICE_16_SUMS(16));
  }
}

}  // namespace coppice::cuda
#endif
