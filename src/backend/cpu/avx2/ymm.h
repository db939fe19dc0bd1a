#pragma once

// The primitives that AVX2 and AVX-VNNI share. Include it after the intrinsics.
#define COPPICE_LANES 8
#define COPPICE_F16_SUMS 16
#include "backend/cpu/generic/int8_products.h"
#include "backend/cpu/generic/table.h"

namespace coppice {
namespace {

COPPICE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
COPPICE_INLINE Floats load_halves(const uint16_t* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
COPPICE_INLINE Floats load_bytes(const int8_t* from) {
  return to_floats(Ints(_mm256_cvtepi8_epi32(__m128i{load<long long>(from), 0})));
}
COPPICE_INLINE void store_halves(uint16_t* to, Floats values) { store(to, _mm256_cvtps_ph(values, 0)); }

COPPICE_INLINE void store_bytes(int8_t* to, const Ints (&values)[4]) {  // NOLINT(modernize-avoid-c-arrays)
  const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(values[0]), __m256i(values[1])),
                                            _mm256_packs_epi32(__m256i(values[2]), __m256i(values[3])));
  store(to, _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

COPPICE_INLINE Ints look_up(Ints table, Ints indices) {
  return Ints(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
}

COPPICE_INLINE void pin(Ints& value) { asm("" : "+x"(value)); }

}  // namespace
}  // namespace coppice
