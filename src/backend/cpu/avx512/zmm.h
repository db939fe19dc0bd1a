#pragma once

// The primitives that AVX-512 shares with and without VNNI. Include it after the intrinsics.
#define COPPICE_LANES 16
#define COPPICE_INT8_ROWS 8
#define COPPICE_PREFETCH_BYTES 4096  // Intel's longer memory latency wants more in flight.
#define COPPICE_F16_SUMS 28
#include "backend/cpu/generic/int8_products.h"
#include "backend/cpu/generic/table.h"

namespace coppice {
namespace {

// The masked conversions compile to the plain instructions, and avoid GCC 12's false warnings about the plain forms.
constexpr uint16_t kEveryLane = 0xFFFF;

COPPICE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

COPPICE_INLINE Floats load_halves(const uint16_t* from) {
  return _mm512_maskz_cvtph_ps(kEveryLane, load<__m256i>(from));
}

COPPICE_INLINE Floats load_bytes(const int8_t* from) {
  return to_floats(Ints(_mm512_maskz_cvtepi8_epi32(kEveryLane, load<__m128i>(from))));
}

COPPICE_INLINE void store_halves(uint16_t* to, Floats values) {
  store(to, _mm512_maskz_cvtps_ph(kEveryLane, values, 0));
}

COPPICE_INLINE void store_bytes(int8_t* to, const Ints (&values)[4]) {  // NOLINT(modernize-avoid-c-arrays)
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  for (size_t i = 0; i < 4; ++i) store(to + i * kLanes, __builtin_convertvector(values[i], Bytes));
}

COPPICE_INLINE Ints look_up(Ints table, Ints indices) {
  return Ints(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
}

COPPICE_INLINE void pin([[maybe_unused]] Ints& value) {
#ifndef COPPICE_EMULATED
  asm("" : "+v"(value));
#endif
}

}  // namespace
}  // namespace coppice
