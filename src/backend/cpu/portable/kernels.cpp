// For a CPU with none of the other instruction sets: 128-bit vectors in whatever the compiler's baseline has.
#include "base/half.h"

#define COPPICE_LANES 4
#define COPPICE_WIDE_SUMS false
#define COPPICE_INT8_ROWS 2
#define COPPICE_PREFETCH_BYTES 2880
#define COPPICE_F16_SUMS 16
#include "backend/cpu/generic/int8_products.h"
#include "backend/cpu/generic/table.h"

namespace coppice {
namespace {

COPPICE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

inline Floats load_halves(const uint16_t* from) {
  return Floats{half_to_float(from[0]), half_to_float(from[1]), half_to_float(from[2]), half_to_float(from[3])};
}

inline Floats load_bytes(const int8_t* from) { return to_floats(Ints{from[0], from[1], from[2], from[3]}); }

inline void store_halves(uint16_t* to, Floats values) {
  for (int i = 0; i < kLanes; ++i) to[i] = float_to_half(values[i]);
}

inline void store_bytes(int8_t* to, const Ints (&values)[4]) {  // NOLINT(modernize-avoid-c-arrays)
  for (int i = 0; i < 4 * kLanes; ++i) to[i] = static_cast<int8_t>(values[i / kLanes][i % kLanes]);
}

COPPICE_INLINE Ints dot_bytes(Ints sums, Ints unsigned_bytes, const int8_t* inputs) {
  const auto a = Shorts(unsigned_bytes);
  const auto b = Shorts(splat_word(inputs));
  return Ints(Shorts(sums) + (a & 0xFF) * (b << 8 >> 8) + (a >> 8 & 0xFF) * (b >> 8));
}

COPPICE_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}

inline Ints look_up(Ints table, Ints indices) {
  using Bytes = uint8_t __attribute__((vector_size(sizeof(Ints))));
  Bytes found{};
  for (size_t i = 0; i < sizeof(Bytes); ++i) found[i] = Bytes(table)[Bytes(indices)[i]];
  return Ints(found);
}

COPPICE_INLINE void pin(Ints& /*value*/) {}

}  // namespace

extern const Kernels kPortableKernels = kernel_table("portable");

}  // namespace coppice
