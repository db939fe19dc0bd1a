#include <immintrin.h>

#define COPPICE_WIDE_SUMS false
#define COPPICE_INT8_ROWS 6
// On Zen 3, 2 to 3 KiB reads 25% faster than no prefetch; a burst per block beats both longer bursts and single lines.
#define COPPICE_PREFETCH_BYTES 2880
#include "backend/cpu/avx2/ymm.h"

namespace coppice {
namespace {

COPPICE_INLINE Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs) {
  return Ints(
      _mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(splat_word(inputs)))));
}

COPPICE_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return sums + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

}  // namespace

extern const Kernels kAvx2Kernels = kernel_table("avx2");

}  // namespace coppice
