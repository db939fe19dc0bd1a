#ifndef COPPICE_EMULATED  // The tests also build this file on emulated intrinsics.
#include <immintrin.h>
#endif

#define COPPICE_WIDE_SUMS true
#define COPPICE_INT8_ROWS 6
#define COPPICE_PREFETCH_BYTES 4096  // Intel's longer memory latency wants more in flight.
#include "backend/cpu/avx2/ymm.h"

namespace coppice {
namespace {

COPPICE_INLINE Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs) {
  return Ints(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(unsigned_bytes), __m256i(splat_word(inputs))));
}

COPPICE_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return Ints(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
}

}  // namespace

extern const Kernels kAvxVnniKernels = kernel_table("avx-vnni");

}  // namespace coppice
