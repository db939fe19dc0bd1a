#ifndef COPPICE_EMULATED  // The tests also build this file on emulated intrinsics.
#include <immintrin.h>
#endif

#define COPPICE_WIDE_SUMS true
#include "backend/cpu/avx512/zmm.h"

namespace coppice {
namespace {

COPPICE_INLINE Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(unsigned_bytes), __m512i(splat_word(inputs))));
}

COPPICE_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}

}  // namespace

extern const Kernels kAvx512VnniKernels = kernel_table("avx512-vnni");

}  // namespace coppice
