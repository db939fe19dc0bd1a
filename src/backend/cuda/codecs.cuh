#pragma once

#include "backend/cuda/kernel.cuh"
#include "format/tiles.h"

// Turns a block of a tile, as it lies in the file, into the left operand of mma. Lane 4g + t takes rows 2g and 2g + 1,
// and of each half of the block the eight columns from 8t, in the order 0, 2, 1, 3, 4, 6, 5, 7.
namespace coppice::cuda {

struct RowPair {
  uint4 even;
  uint4 odd;
};

constexpr int kLineBytes = 64;

// The lane's two rows in a line of that many bytes.
template <class Words>
__device__ Words lane_rows(const std::byte* line) {
  return reinterpret_cast<const Words*>(line)[lane_index() / 4];
}

__device__ inline uint2 lane_q4_codes(const std::byte* block, int half) {
  return lane_rows<uint2>(block + (4 * half + lane_index() % 4) * kLineBytes);
}

struct Q4Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q4Block);
  static constexpr float kUnit = 1 << 19;  // What its weights must be multiplied by, besides the row's scale.

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const uint2 groups = lane_rows<uint2>(block + offsetof(Q4Block, groups));
    return {unpack_row(codes.x, groups.x, half), unpack_row(codes.y, groups.y, half)};
  }

  // Masked codes and zero points are subnormal f16 as they stand, so 8 * code - zero takes one exact operation. The
  // two groups' scales and zero points are unpacked together.
  __device__ static uint4 unpack_row(uint32_t codes, uint32_t groups, int half) {
    const __half2 scales = __hsub2(as_halves((groups & 0x00FF00FF) | 0x78007800), as_halves(0x78007800));  // Times 32.
    const __half2 zeros = as_halves(__byte_perm(groups, 0, 0x4341));
    const __half2 scale = half == 0 ? __low2half2(scales) : __high2half2(scales);
    const __half2 zero = __hneg2(half == 0 ? __low2half2(zeros) : __high2half2(zeros));
    const auto weights = [&](uint32_t bits, float factor) {
      return as_bits(__hmul2(__hfma2(as_halves(bits), __float2half2_rn(factor), zero), scale));
    };
    return {weights(codes & 0x000F000F, 8), weights(codes >> 8 & 0x000F000F, 8), weights(codes & 0x00F000F0, 0.5F),
            weights(codes >> 8 & 0x00F000F0, 0.5F)};
  }
};

// Two codes, each times `step`, in the low bytes of two f16 become scale * code + bias.
__device__ inline uint32_t affine_weights(uint32_t bits, float step, __half2 scale, __half2 bias) {
  constexpr uint32_t kHalves1024 = 0x64006400;
  const __half2 codes =
      __hfma2(as_halves(bits | kHalves1024), __float2half2_rn(1 / step), __float2half2_rn(-1024 / step));
  return as_bits(__hfma2(codes, scale, bias));
}

struct Q4AffineCodec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q4AffineBlock<2>);
  static constexpr int kCodeBytes = offsetof(Q4AffineBlock<1>, scales);
  static constexpr int kGroupBytes = kTileRows * sizeof(uint16_t);

  int groups;

  __device__ int bytes() const { return kCodeBytes + 2 * groups * kGroupBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const std::byte* line = block + kCodeBytes + half * (groups - 1) * kGroupBytes;
    const auto scales = lane_rows<__half2>(line);
    const auto biases = lane_rows<__half2>(line + groups * kGroupBytes);
    return {unpack_row(codes.x, __low2half2(scales), __low2half2(biases)),
            unpack_row(codes.y, __high2half2(scales), __high2half2(biases))};
  }

  __device__ static uint4 unpack_row(uint32_t codes, __half2 scale, __half2 bias) {
    return {affine_weights(codes & 0x000F000F, 1, scale, bias), affine_weights(codes >> 8 & 0x000F000F, 1, scale, bias),
            affine_weights(codes & 0x00F000F0, 16, scale, bias),
            affine_weights(codes >> 8 & 0x00F000F0, 16, scale, bias)};
  }
};

struct Q8Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q8Block);

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const std::byte* line = block + (8 * half + lane_index() % 4 * 2) * kLineBytes;
    const auto first = lane_rows<uint2>(line);
    const auto second = lane_rows<uint2>(line + kLineBytes);
    const auto scales = lane_rows<__half2>(block + offsetof(Q8Block, scales));
    const auto biases = lane_rows<__half2>(block + offsetof(Q8Block, biases));
    return {unpack_row(first.x, second.x, __low2half2(scales), __low2half2(biases)),
            unpack_row(first.y, second.y, __high2half2(scales), __high2half2(biases))};
  }

  __device__ static uint4 unpack_row(uint32_t first, uint32_t second, __half2 scale, __half2 bias) {
    return {affine_weights(first & 0x00FF00FF, 1, scale, bias), affine_weights(first >> 8 & 0x00FF00FF, 1, scale, bias),
            affine_weights(second & 0x00FF00FF, 1, scale, bias),
            affine_weights(second >> 8 & 0x00FF00FF, 1, scale, bias)};
  }
};

struct F16Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 4;  // Its inputs are not rounded, and so have low parts too.
  static constexpr int kMostBytes = sizeof(F16Block);

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    uint32_t columns[8];
    COPPICE_UNROLL
    for (int i = 0; i < 8; ++i) {
      columns[i] =
          lane_rows<uint32_t>(block + (half * kGroupCols + lane_index() % 4 * 8 + i) * kTileRows * sizeof(uint16_t));
    }
    const auto row = [&](uint32_t selector) {
      return uint4{__byte_perm(columns[0], columns[2], selector), __byte_perm(columns[1], columns[3], selector),
                   __byte_perm(columns[4], columns[6], selector), __byte_perm(columns[5], columns[7], selector)};
    };
    return {row(0x5410), row(0x7632)};
  }
};

// For Job::lone.
template <class Codec>
struct Lone : Codec {
  static constexpr int kTiles = 1;
};

template <class Run>
__device__ __forceinline__ void with_codec(Encoding encoding, const Run& run) {
  if (encoding == Encoding::kQ4) {
    run(Q4Codec{});
  } else if (encoding == Encoding::kQ8) {
    run(Q8Codec{});
  } else if (encoding != Encoding::kF16) {
    run(Q4AffineCodec{encoding == Encoding::kQ4G32 ? 2 : 1});
  } else {
    run(F16Codec{});
  }
}

constexpr int kTileLanes = kWarp / 2;

struct PlainCopy {
  __device__ void operator()(uint32_t to, const std::byte* from, int at) const { copy_async(to + at, from + at); }
};

// Marks the bytes as read_once does. That speeds up a tree by 2 to 4%, but slows a single row.
struct ReadOnceCopy {
  // The compiler must not know that this is 0. If ptxas 13.0 can split off a part of the address that the warp shares,
  // it makes an illegal instruction.
  uint32_t zero;

  __device__ void operator()(uint32_t to, const std::byte* from, int at) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                 :
                 : "r"((to ^ zero) + at), "l"(from + at), "l"(read_once())
                 : "memory");
#else
    PlainCopy{}(to, from, at);
#endif
  }
};

// One warp's ring in shared memory, through which the blocks of its tiles pass. Of a pair, half the warp copies each.
template <class Codec, int StageBytes = Codec::kTiles* Codec::kMostBytes>
class WeightRing {
 public:
  static constexpr int kTiles = Codec::kTiles;
  static constexpr int kPlanes = Codec::kPlanes;
  static constexpr int kLanes = kWarp / kTiles;

  __device__ WeightRing(Codec codec, std::byte* ring, const std::byte* first_block, int blocks)
      : codec_(codec),
        ring_(ring),
        own_start_(lane_index() % kLanes * 16),
        from_(first_block + own_start_),
        to_(shared_address(ring) + lane_index() / kLanes * Codec::kMostBytes + own_start_),
        left_(blocks) {}

  // Starts copying the next block, if there is one, into that stage.
  template <class Copy = PlainCopy>
  __device__ void fetch(int stage, Copy copy = {}) {
    COPPICE_UNROLL
    for (int at = 0; at < Codec::kMostBytes; at += kLanes * 16) {
      if (left_ > 0 && own_start_ + at < codec_.bytes()) copy(to_ + stage * StageBytes, from_, at);
    }
    from_ += codec_.bytes();
    --left_;
  }

  // Just after the last block has been fetched, the ring can go on to as many others, `stride` bytes further on.
  __device__ bool is_spent() const { return left_ == 0; }
  __device__ void go_on(int stride, int blocks) { from_ += stride - blocks * codec_.bytes(), left_ = blocks; }

  __device__ RowPair unpack(int stage, int tile, int half) const {
    return codec_.unpack(ring_ + stage * StageBytes + tile % kTiles * Codec::kMostBytes, half);
  }

 private:
  Codec codec_;
  const std::byte* ring_;
  int own_start_;
  const std::byte* from_;
  uint32_t to_;
  int left_;
};

}  // namespace coppice::cuda
