#pragma once

// The primitives that the three Arm sets share.
#include <arm_neon.h>

#define COPPICE_LANES 4
#define COPPICE_F16_SUMS 28
#include "backend/cpu/generic/table.h"
#include "backend/cpu/generic/unpackers.h"

// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

COPPICE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
COPPICE_INLINE Floats load_halves(const uint16_t* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
COPPICE_INLINE void store_halves(uint16_t* to, Floats values) { store(to, vcvt_f16_f32(values)); }

// Each byte goes to the top of its lane, and is read as a fixed-point number. An index past the table gives 0.
COPPICE_INLINE Floats load_bytes(const int8_t* from) {
  constexpr uint32x4_t kToTop = {0x00FFFFFF, 0x01FFFFFF, 0x02FFFFFF, 0x03FFFFFF};
  uint8x16_t word;  // GCC 12 would spend an instruction on the lanes that are never read.
  asm("ldr %s0, %1" : "=w"(word) : "m"(*reinterpret_cast<const Unaligned<float>*>(from)));
  return vcvtq_n_f32_s32(Ints(vqtbl1q_u8(word, uint8x16_t(kToTop))), 24);
}

COPPICE_INLINE Ints look_up(Ints table, Ints indices) {
  return Ints(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
}

COPPICE_INLINE void store_bytes(int8_t* to, const Ints (&values)[4]) {
  const int16x8_t first = vuzp1q_s16(int16x8_t(values[0]), int16x8_t(values[1]));
  const int16x8_t second = vuzp1q_s16(int16x8_t(values[2]), int16x8_t(values[3]));
  store(to, vuzp1q_s8(int8x16_t(first), int8x16_t(second)));
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
