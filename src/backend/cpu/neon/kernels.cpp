// For Armv8.0, which has no dot product: bytes are multiplied into 16-bit lanes and then added in pairs.
#define COPPICE_CENTRED_ROWS (kMaxKernelRows + 1)  // Sums of whole bytes cost more here than centring saves.
#include "backend/cpu/neon/int8_products.h"

namespace coppice {
namespace {

// Four sums for each of the first two outputs, and four for each of the last two. With the intrinsics, GCC 12 keeps a
// copy of each vector's low half, and spills.
template <int First, int End>
COPPICE_INLINE int16x8x2_t multiply_words(const ChunkCodes& codes, int8x16_t inputs) {
  const auto word = int8x16_t(vdupq_laneq_s32(Ints(inputs), First));
  int16x8_t low;
  if constexpr (First + 1 == End) {
    asm("smull %0.8h, %1.8b, %2.8b" : "=w"(low) : "w"(codes[First]), "w"(word));
    return {low, vmull_high_s8(codes[First], word)};
  } else {
    const int16x8x2_t rest = multiply_words<First + 1, End>(codes, inputs);
    low = rest.val[0];
    asm("smlal %0.8h, %1.8b, %2.8b" : "+w"(low) : "w"(codes[First]), "w"(word));
    return {low, vmlal_high_s8(rest.val[1], codes[First], word)};
  }
}

// A 16-bit lane holds eight products of a small code, or two of a byte: no input is -128.
template <bool SmallCodes>
COPPICE_INLINE Ints dot_chunk(Ints sums, const ChunkCodes& codes, int8x16_t inputs) {
  if constexpr (SmallCodes) {
    const int16x8x2_t all = multiply_words<0, 4>(codes, inputs);
    return vpadalq_s16(sums, vpaddq_s16(all.val[0], all.val[1]));
  } else {
    const int16x8x2_t first = multiply_words<0, 2>(codes, inputs);
    const int16x8x2_t second = multiply_words<2, 4>(codes, inputs);
    return sums + vpaddq_s32(vpadalq_s16(vpaddlq_s16(first.val[0]), second.val[0]),
                             vpadalq_s16(vpaddlq_s16(first.val[1]), second.val[1]));
  }
}

inline void multiply_int8_tiles(const Product& product, const std::byte* tile, int /*tiles*/, TileRow* out) {
  multiply_tile_as<ByRows>(product, tile, out);
}

}  // namespace

extern const Kernels kNeonKernels = kernel_table("neon");

}  // namespace coppice
