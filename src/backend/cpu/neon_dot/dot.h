#pragma once

// The primitive that the sets with and without matrix instructions share.
#define COPPICE_CENTRED_ROWS 9
#include "backend/cpu/neon/int8_products.h"

namespace coppice {
namespace {

template <bool SmallCodes>
COPPICE_INLINE Ints dot_chunk(Ints sums, const ChunkCodes& codes, int8x16_t inputs) {
  sums = vdotq_laneq_s32(sums, codes[0], inputs, 0);
  sums = vdotq_laneq_s32(sums, codes[1], inputs, 1);
  sums = vdotq_laneq_s32(sums, codes[2], inputs, 2);
  return vdotq_laneq_s32(sums, codes[3], inputs, 3);
}

}  // namespace
}  // namespace coppice
