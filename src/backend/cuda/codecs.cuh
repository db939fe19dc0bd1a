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

// One row's eight codes, a byte each: the lane's first four columns, and its next four.
struct CodeBytes {
  uint32_t first;
  uint32_t second;
};

// Joins a row's nibbles to their `Count` high bits, which start at the bottom of each byte of `high`.
template <int Count>
__device__ CodeBytes joined_codes(uint32_t nibbles, uint32_t high) {
  constexpr uint32_t kMask = (((1 << Count) - 1) << 4) * 0x01010101;
  return {(nibbles & 0x0F0F0F0F) | (high << 4 & kMask), (nibbles >> 4 & 0x0F0F0F0F) | (high << (4 - Count) & kMask)};
}

// Calls `weights` on each two codes, which it gets in the low bytes of two f16.
template <class Weights>
__device__ uint4 each_pair(CodeBytes codes, const Weights& weights) {
  return {weights(codes.first & 0x00FF00FF), weights(__byte_perm(codes.first, 0, 0x4341)),
          weights(codes.second & 0x00FF00FF), weights(__byte_perm(codes.second, 0, 0x4341))};
}

// One group of a row of q4 or q5. Masked codes and zero points are subnormal f16 as they stand, so 8 * code - zero
// takes one exact operation.
struct ZeroPointGroup {
  static constexpr float kUnit = 1 << 19;  // What its weights must be multiplied by, besides the row's scale.

  __half2 scale;
  __half2 zero;

  // The block's two scales and zero points are unpacked together.
  __device__ ZeroPointGroup(uint32_t groups, int half) {
    const __half2 scales = __hsub2(as_halves((groups & 0x00FF00FF) | 0x78007800), as_halves(0x78007800));  // Times 32.
    const __half2 zeros = as_halves(__byte_perm(groups, 0, 0x4341));
    scale = half == 0 ? __low2half2(scales) : __high2half2(scales);
    zero = __hneg2(half == 0 ? __low2half2(zeros) : __high2half2(zeros));
  }

  __device__ uint32_t operator()(uint32_t bits, float factor = 8) const {
    return as_bits(__hmul2(__hfma2(as_halves(bits), __float2half2_rn(factor), zero), scale));
  }
};

struct Q4Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q4Block);

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const uint2 groups = lane_rows<uint2>(block + offsetof(Q4Block, groups));
    return {unpack_row(codes.x, {groups.x, half}), unpack_row(codes.y, {groups.y, half})};
  }

  __device__ static uint4 unpack_row(uint32_t codes, const ZeroPointGroup& weights) {
    return {weights(codes & 0x000F000F), weights(codes >> 8 & 0x000F000F), weights(codes & 0x00F000F0, 0.5F),
            weights(codes >> 8 & 0x00F000F0, 0.5F)};
  }
};

// For Card::integer_products: 8 * code - zero fits a signed byte, so only the scales are applied to floats.
struct Q4IntegerCodec : Q4Codec {
  struct Row {
    uint2 bytes;  // The lane's first four columns, and its next four.
    float scale;
  };
  struct Rows {
    Row even;
    Row odd;
  };

  __device__ Rows unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const uint2 groups = lane_rows<uint2>(block + offsetof(Q4Block, groups));
    return {unpack_row(codes.x, groups.x >> 16 * half), unpack_row(codes.y, groups.y >> 16 * half)};
  }

  __device__ static Row unpack_row(uint32_t codes, uint32_t group) {
    constexpr uint32_t kSigns = 0x80808080;
    const uint32_t offsets = kSigns - __byte_perm(group, 0, 0x1111);
    const auto bytes = [&](uint32_t eightfold) { return ((eightfold & 0x78787878) + offsets) ^ kSigns; };
    return {{bytes(codes << 3), bytes(codes >> 1)}, __uint_as_float((group & 0xFF) | 0x4B000000) - 0x1p23F};
  }
};

struct Q5Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q5Block);

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 nibbles = lane_q4_codes(block, half);
    const uint2 high = lane_rows<uint2>(block + (kNibbleLines + half) * kLineBytes);
    const uint2 groups = lane_rows<uint2>(block + offsetof(Q5Block, groups));
    const int shift = lane_index() % 4 * 2;
    return {each_pair(joined_codes<1>(nibbles.x, high.x >> shift), ZeroPointGroup(groups.x, half)),
            each_pair(joined_codes<1>(nibbles.y, high.y >> shift), ZeroPointGroup(groups.y, half))};
  }
};

constexpr uint32_t kHalves1024 = 0x64006400;  // Each f16's low byte then counts in ones.

// Two codes become scale * (code - centre), given 1024 + centre.
struct CentredGroup {
  __half2 scale;
  __half2 origin;

  __device__ uint32_t operator()(uint32_t bits) const {
    return as_bits(__hmul2(__hsub2(as_halves(bits | kHalves1024), origin), scale));
  }
};

__device__ inline __half2 origin_of(int centre) { return as_halves(kHalves1024 + centre * 0x10001); }

// For q6 and q4g16.
struct FactorCodec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(FactorBlock<6>);
  static constexpr int kScaleBytes = kMostBytes - sizeof(CodeLines<6>);

  bool has_six_bits;

  __device__ int bytes() const { return has_six_bits ? kMostBytes : sizeof(FactorBlock<4>); }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const int group = 2 * half + lane_index() % 4 / 2;
    const uint2 nibbles = lane_q4_codes(block, half);
    const uint2 high = has_six_bits ? lane_rows<uint2>(block + (kNibbleLines + group) * kLineBytes) : uint2{};
    const std::byte* scale_line = block + bytes() - kScaleBytes;
    const uint2 scale_bytes = lane_rows<uint2>(scale_line);
    // The group's signed byte of each row, moved up by 128, goes in the low byte of an f16.
    const uint32_t both = __byte_perm(scale_bytes.x, scale_bytes.y, group * 0x101 + 0x400) & 0x00FF00FF;
    const __half2 scales =
        as_halves(CentredGroup{lane_rows<__half2>(scale_line + kLineBytes), origin_of(128)}(both ^ 0x00800080));
    const __half2 origin = origin_of(has_six_bits ? FactorBlock<6>::kCentre : FactorBlock<4>::kCentre);
    const int shift = lane_index() % 2 * 4;
    return {each_pair(joined_codes<2>(nibbles.x, high.x >> shift), CentredGroup{__low2half2(scales), origin}),
            each_pair(joined_codes<2>(nibbles.y, high.y >> shift), CentredGroup{__high2half2(scales), origin})};
  }
};

// A block of iq4 or fp4, whose `Row` unpacks eight codes under one scale.
template <class Row>
struct TableCodec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(TableBlock<Iq4Levels>);

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const auto scales = lane_rows<__half2>(block + sizeof(CodeLines<4>) + half * kTileRows * sizeof(uint16_t));
    return {Row::unpack(codes.x, __low2half2(scales)), Row::unpack(codes.y, __high2half2(scales))};
  }
};

// A byte permutation's selector is four nibbles, each of which picks one of eight bytes. So the codes' low three bits
// serve as they lie, and give the columns in the order 0, 4, 1, 5 and then 2, 6, 3, 7.
__device__ inline uint32_t look_up(uint64_t bytes, uint32_t low_bits) {
  return __byte_perm(bytes, bytes >> 32, low_bits);
}

struct Iq4Row {
  __device__ static uint4 unpack(uint32_t codes, __half2 scale) {
    const uint32_t low_bits = codes & 0x77777777;
    const uint32_t which_half = (codes >> 1 & 0x44444444) | 0x32103210;
    const auto levels = [&](int shift) {
      return __byte_perm(look_up(Iq4Levels::kFirst, low_bits >> shift), look_up(Iq4Levels::kSecond, low_bits >> shift),
                         which_half >> shift);
    };
    const uint32_t front = levels(0);
    const uint32_t back = levels(16);
    const CentredGroup weights{scale, origin_of(Iq4Levels::kCentre)};
    const uint32_t low = __byte_perm(front, back, 0x5410);   // Columns 0, 4, 2 and 6.
    const uint32_t high = __byte_perm(front, back, 0x7632);  // Columns 1, 5, 3 and 7.
    return {weights(low & 0x00FF00FF), weights(high & 0x00FF00FF), weights(low >> 8 & 0x00FF00FF),
            weights(high >> 8 & 0x00FF00FF)};
  }
};

// As an f16, each magnitude has only its high byte, and a code's top bit is the sign.
struct Fp4Row {
  __device__ static uint4 unpack(uint32_t codes, __half2 scale) {
    constexpr uint64_t kHighBytes = 0x4A48464442403C00;  // Of 0, 1, 2, 3, 4, 6, 8 and 12.
    const uint32_t low_bits = codes & 0x77777777;
    const uint32_t front = look_up(kHighBytes, low_bits);
    const uint32_t back = look_up(kHighBytes, low_bits >> 16);
    const uint32_t first = __byte_perm(front, back, 0x6420) | (codes << 4 & 0x80808080);  // Columns 0 to 3.
    const uint32_t second = __byte_perm(front, back, 0x7531) | (codes & 0x80808080);
    const auto weights = [&](uint32_t bytes) { return as_bits(__hmul2(as_halves(bytes & 0xFF00FF00), scale)); };
    return {weights(first << 8), weights(first), weights(second << 8), weights(second)};
  }
};

// Two codes, each times `step`, in the low bytes of two f16 become scale * code + bias.
__device__ inline uint32_t affine_weights(uint32_t bits, float step, __half2 scale, __half2 bias) {
  const __half2 codes =
      __hfma2(as_halves(bits | kHalves1024), __float2half2_rn(1 / step), __float2half2_rn(-1024 / step));
  return as_bits(__hfma2(codes, scale, bias));
}

// For q4g32, q4g64 and q4s, whose bias is -8 scales.
struct Q4AffineCodec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q4AffineBlock<2>);
  static constexpr int kCodeBytes = offsetof(Q4AffineBlock<1>, scales);
  static constexpr int kGroupBytes = kTileRows * sizeof(uint16_t);

  int groups;
  bool has_biases;

  __device__ int bytes() const { return kCodeBytes + (has_biases ? 2 : 1) * groups * kGroupBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const uint2 codes = lane_q4_codes(block, half);
    const std::byte* line = block + kCodeBytes + half * (groups - 1) * kGroupBytes;
    const auto scales = lane_rows<__half2>(line);
    const __half2 biases =
        has_biases ? lane_rows<__half2>(line + groups * kGroupBytes) : __hmul2(scales, __float2half2_rn(-8));
    return {unpack_row(codes.x, __low2half2(scales), __low2half2(biases)),
            unpack_row(codes.y, __high2half2(scales), __high2half2(biases))};
  }

  __device__ static uint4 unpack_row(uint32_t codes, __half2 scale, __half2 bias) {
    return {affine_weights(codes & 0x000F000F, 1, scale, bias), affine_weights(codes >> 8 & 0x000F000F, 1, scale, bias),
            affine_weights(codes & 0x00F000F0, 16, scale, bias),
            affine_weights(codes >> 8 & 0x00F000F0, 16, scale, bias)};
  }
};

// For q8, and for q8s, whose bias is -128 scales.
struct Q8Codec {
  static constexpr int kTiles = 2;
  static constexpr int kPlanes = 2;
  static constexpr int kMostBytes = sizeof(Q8Block);
  static_assert(sizeof(Q8CentredBlock) == kMostBytes);

  bool has_biases;

  __device__ int bytes() const { return kMostBytes; }

  __device__ RowPair unpack(const std::byte* block, int half) const {
    const std::byte* line = block + (8 * half + lane_index() % 4 * 2) * kLineBytes;
    const auto first = lane_rows<uint2>(line);
    const auto second = lane_rows<uint2>(line + kLineBytes);
    auto scales = lane_rows<__half2>(block + offsetof(Q8Block, scales));
    auto biases = lane_rows<__half2>(block + offsetof(Q8Block, biases));
    if (!has_biases) {  // That line then has the second half's scales.
      if (half == 1) scales = biases;
      biases = __hmul2(scales, __float2half2_rn(-Q8CentredBlock::kCentre));
    }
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

__device__ inline bool has_tile_header(Encoding encoding) {
  return encoding == Encoding::kQ4 || encoding == Encoding::kQ5;
}

template <class Run>
__device__ __forceinline__ void with_codec(Encoding encoding, const Run& run) {
  if (encoding == Encoding::kQ4) {
    run(Q4Codec{});
  } else if (encoding == Encoding::kQ8 || encoding == Encoding::kQ8S) {
    run(Q8Codec{encoding == Encoding::kQ8});
  } else if (encoding == Encoding::kQ5) {
    run(Q5Codec{});
  } else if (encoding == Encoding::kQ6 || encoding == Encoding::kQ4G16) {
    run(FactorCodec{encoding == Encoding::kQ6});
  } else if (encoding == Encoding::kIq4) {
    run(TableCodec<Iq4Row>{});
  } else if (encoding == Encoding::kFp4) {
    run(TableCodec<Fp4Row>{});
  } else if (encoding != Encoding::kF16) {
    run(Q4AffineCodec{encoding == Encoding::kQ4G64 ? 1 : 2, encoding != Encoding::kQ4S});
  } else {
    run(F16Codec{});
  }
}

template <class Run>
__device__ __forceinline__ void with_codec(Encoding encoding, bool as_integers, const Run& run) {
  if (as_integers && encoding == Encoding::kQ4) return run(Q4IntegerCodec{});
  with_codec(encoding, run);
}

// Most products are all of q4, but for small f16 matrices beside them. A kernel that takes only those is far shorter,
// and starts sooner.
enum class Codecs { kAll, kUsual, kUsualIntegers };

template <Codecs Which, class Run>
__device__ __forceinline__ void with_narrow_codec(Encoding encoding, bool is_lone, bool as_integers, const Run& run) {
  if (is_lone) {
    run(Lone<F16Codec>{});
  } else if constexpr (Which == Codecs::kAll) {
    with_codec(encoding, as_integers, run);
  } else {
    run(std::conditional_t<Which == Codecs::kUsual, Q4Codec, Q4IntegerCodec>{});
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
  static constexpr bool kIsInteger = std::is_same_v<Codec, Q4IntegerCodec>;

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

  __device__ auto unpack(int stage, int tile, int half) const {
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
