#include <immintrin.h>

#define COPPICE_WIDE_SUMS false
#include "backend/cpu/avx512/zmm.h"

namespace coppice {
namespace {

COPPICE_INLINE Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs) {
  return Ints(Shorts(sums) + Shorts(_mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(splat_word(inputs)))));
}

COPPICE_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return sums + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

}  // namespace

extern const Kernels kAvx512Kernels = kernel_table("avx512");

}  // namespace coppice
