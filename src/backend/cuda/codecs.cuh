#pragma once

#include "backend/cuda/kernel.cuh"
#include "format/tiles.h"

// Turns a block of a tile, as it lies in the file, into the left operand of mma. Lane 4g + t takes rows 2g and 2g + 1,
// and of each half of the block the eight columns from 8t, in the order 0, 2, 4, 6, 1, 3, 5, 7.
namespace coppice::cuda {

struct RowPair {
  uint4 even;
  uint4 odd;
};

// Weights are read once, so they stay out of the L1 cache.
__device__ inline uint2 load_weights(const std::byte* address) {
  uint2 words;
  asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0,%1}, [%2];" : "=r"(words.x), "=r"(words.y) : "l"(address));
  return words;
}

__device__ inline uint32_t load_weight_pair(const std::byte* address) {
  uint32_t word;
  asm volatile("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(word) : "l"(address));
  return word;
}

constexpr int kLineBytes = 64;
constexpr uint32_t kHalves1024 = 0x64006400;  // With a byte in its low bits, 1024 plus that byte.

// The lane's two rows in line t of a run of four.
__device__ inline int lane_code_offset() { return lane_index() % 4 * kLineBytes + lane_index() / 4 * 8; }

struct Q4Codec {
  static constexpr int kPlanes = 2;
  static constexpr float kUnit = 1 << 19;  // What its weights must be multiplied by, besides the row's scale.

  struct Raw {
    uint2 codes[2];
    uint2 groups;
  };

  __device__ Raw load(const std::byte* tile, int index) const {
    const std::byte* block = tile + sizeof(Q4Header) + index * sizeof(Q4Block);
    return {{load_weights(block + lane_code_offset()), load_weights(block + 4 * kLineBytes + lane_code_offset())},
            load_weights(block + offsetof(Q4Block, groups) + lane_index() / 4 * 8)};
  }

  // Masked codes and zero points are subnormal f16 as they stand, so 8 * code - zero takes one exact operation.
  __device__ static uint4 unpack_row(uint32_t codes, uint32_t groups, int half) {
    const __half2 scale = __hsub2(as_halves(__byte_perm(groups, 0x78, half == 0 ? 0x4040 : 0x4242)),
                                  as_halves(0x78007800));  // 32 times the byte.
    const __half2 zero = __hneg2(as_halves(__byte_perm(groups, 0, half == 0 ? 0x4141 : 0x4343)));
    const auto weights = [&](uint32_t bits, float factor) {
      return as_bits(__hmul2(__hfma2(as_halves(bits), __float2half2_rn(factor), zero), scale));
    };
    return {weights(codes & 0x000F000F, 8), weights(codes & 0x00F000F0, 0.5F), weights(codes >> 8 & 0x000F000F, 8),
            weights(codes >> 8 & 0x00F000F0, 0.5F)};
  }

  __device__ static RowPair unpack(const Raw& raw, int half) {
    return {unpack_row(raw.codes[half].x, raw.groups.x, half), unpack_row(raw.codes[half].y, raw.groups.y, half)};
  }
};

// (1024 + code * step) becomes scale * code + bias.
__device__ inline uint32_t affine_weights(uint32_t bits, float step, __half2 scale, __half2 bias) {
  const __half2 codes =
      __hfma2(as_halves(bits | kHalves1024), __float2half2_rn(1 / step), __float2half2_rn(-1024 / step));
  return as_bits(__hfma2(codes, scale, bias));
}

struct Q4AffineCodec {
  static constexpr int kPlanes = 2;
  static constexpr int kCodeBytes = offsetof(Q4AffineBlock<1>, scales);
  static constexpr int kGroupBytes = kTileRows * sizeof(uint16_t);

  int groups;

  struct Raw {
    uint2 codes[2];
    uint32_t scales[2];
    uint32_t biases[2];
  };

  __device__ Raw load(const std::byte* tile, int index) const {
    const std::byte* block = tile + index * (kCodeBytes + 2 * groups * kGroupBytes);
    const std::byte* scales = block + kCodeBytes + lane_index() / 4 * 4;
    const std::byte* biases = scales + groups * kGroupBytes;
    const int second = (groups - 1) * kGroupBytes;
    return {{load_weights(block + lane_code_offset()), load_weights(block + 4 * kLineBytes + lane_code_offset())},
            {load_weight_pair(scales), load_weight_pair(scales + second)},
            {load_weight_pair(biases), load_weight_pair(biases + second)}};
  }

  __device__ static uint4 unpack_row(uint32_t codes, __half2 scale, __half2 bias) {
    return {affine_weights(codes & 0x000F000F, 1, scale, bias), affine_weights(codes & 0x00F000F0, 16, scale, bias),
            affine_weights(codes >> 8 & 0x000F000F, 1, scale, bias),
            affine_weights(codes >> 8 & 0x00F000F0, 16, scale, bias)};
  }

  __device__ static RowPair unpack(const Raw& raw, int half) {
    const __half2 scales = as_halves(raw.scales[half]);
    const __half2 biases = as_halves(raw.biases[half]);
    return {unpack_row(raw.codes[half].x, __low2half2(scales), __low2half2(biases)),
            unpack_row(raw.codes[half].y, __high2half2(scales), __high2half2(biases))};
  }
};

struct Q8Codec {
  static constexpr int kPlanes = 2;

  struct Raw {
    uint2 codes[2][2];
    uint32_t scales;
    uint32_t biases;
  };

  __device__ Raw load(const std::byte* tile, int index) const {
    const std::byte* block = tile + index * sizeof(Q8Block);
    const std::byte* codes = block + lane_index() % 4 * 2 * kLineBytes + lane_index() / 4 * 8;
    return {{{load_weights(codes), load_weights(codes + kLineBytes)},
             {load_weights(codes + 8 * kLineBytes), load_weights(codes + 9 * kLineBytes)}},
            load_weight_pair(block + offsetof(Q8Block, scales) + lane_index() / 4 * 4),
            load_weight_pair(block + offsetof(Q8Block, biases) + lane_index() / 4 * 4)};
  }

  __device__ static uint4 unpack_row(uint32_t first, uint32_t second, __half2 scale, __half2 bias) {
    return {affine_weights(first & 0x00FF00FF, 1, scale, bias), affine_weights(second & 0x00FF00FF, 1, scale, bias),
            affine_weights(first >> 8 & 0x00FF00FF, 1, scale, bias),
            affine_weights(second >> 8 & 0x00FF00FF, 1, scale, bias)};
  }

  __device__ static RowPair unpack(const Raw& raw, int half) {
    const __half2 scales = as_halves(raw.scales);
    const __half2 biases = as_halves(raw.biases);
    return {unpack_row(raw.codes[half][0].x, raw.codes[half][1].x, __low2half2(scales), __low2half2(biases)),
            unpack_row(raw.codes[half][0].y, raw.codes[half][1].y, __high2half2(scales), __high2half2(biases))};
  }
};

struct F16Codec {
  static constexpr int kPlanes = 4;  // Its inputs are not rounded, and so have low parts too.

  struct Raw {
    uint32_t columns[2][8];
  };

  __device__ Raw load(const std::byte* tile, int index) const {
    constexpr int kColumnBytes = kTileRows * sizeof(uint16_t);
    const std::byte* first = tile + index * sizeof(F16Block) + lane_index() % 4 * 8 * kColumnBytes + lane_index() / 4 * 4;
    Raw raw;
    COPPICE_UNROLL
    for (int i = 0; i < 16; ++i) {
      raw.columns[i / 8][i % 8] = load_weight_pair(first + (i / 8 * kGroupCols + i % 8) * kColumnBytes);
    }
    return raw;
  }

  __device__ static RowPair unpack(const Raw& raw, int half) {
    const auto row = [&](uint32_t selector) {
      const auto& columns = raw.columns[half];
      return uint4{__byte_perm(columns[0], columns[2], selector), __byte_perm(columns[4], columns[6], selector),
                   __byte_perm(columns[1], columns[3], selector), __byte_perm(columns[5], columns[7], selector)};
    };
    return {row(0x5410), row(0x7632)};
  }
};

template <class Run>
__device__ __forceinline__ void with_codec(Encoding encoding, const Run& run) {
  if (encoding == Encoding::kQ4) {
    run(Q4Codec{});
  } else if (encoding == Encoding::kQ8) {
    run(Q8Codec{});
  } else if (encoding == Encoding::kF16) {
    run(F16Codec{});
  } else {
    run(Q4AffineCodec{encoding == Encoding::kQ4G32 ? 2 : 1});
  }
}

}  // namespace coppice::cuda
