#include "backend/emulated/intrinsics.h"

#define COPPICE_EMULATED
#define __m128i emulated::Vector<long long, 16>
#define __m256i emulated::Vector<long long, 32>
#define __m512i emulated::Vector<long long, 64>
#define _mm512_fmadd_ps emulated::fused_multiply_add
#define _mm512_maskz_cvtepi8_epi32 emulated::widen_bytes
#define _mm512_maskz_cvtph_ps emulated::widen_halves
#define _mm512_maskz_cvtps_ph emulated::narrow_floats
#define _mm512_shuffle_epi8 emulated::shuffle_bytes
#define _mm512_dpbusd_epi32 emulated::dot<uint8_t, int8_t>
#define _mm512_dpwssd_epi32 emulated::dot<int16_t, int16_t>
#define kAvx512VnniKernels kEmulatedAvx512VnniKernels
#include "backend/cpu/avx512_vnni/kernels.cpp"
