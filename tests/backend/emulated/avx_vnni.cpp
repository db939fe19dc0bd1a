#include <immintrin.h>

#include "backend/emulated/intrinsics.h"

#define COPPICE_EMULATED
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpbusd_avx_epi32 emulated::dot<uint8_t, int8_t>
#define _mm256_dpwssd_avx_epi32 emulated::dot<int16_t, int16_t>
#define kAvxVnniKernels kEmulatedAvxVnniKernels
#include "backend/cpu/avx_vnni/kernels.cpp"
