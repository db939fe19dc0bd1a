#pragma once

#include <cstring>
#include <utility>

#include "backend/cpu/kernels.h"
#include "backend/exact_math.h"

// The kernels in this folder are written once, on the compiler's vector types. An instruction set's source file defines
// COPPICE_LANES, includes table.h, and then defines the few primitives declared here. Everything has internal linkage,
// and uses C arrays and no standard algorithms, so that no code is shared with another instruction set.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
#if defined(COPPICE_EMULATED) || !defined(NDEBUG)  // Unrolled, these builds would take minutes to compile.
#define COPPICE_INLINE inline
#define COPPICE_UNROLL
#else
#define COPPICE_INLINE [[gnu::always_inline]] inline
#define COPPICE_UNROLL _Pragma("GCC unroll 17")
#endif

namespace coppice {
namespace {

constexpr int kLanes = COPPICE_LANES;
constexpr int kParts = kTileRows / kLanes;  // Vectors across a tile.

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
using TileRow = Floats[kParts];  // One input row's results for a tile.
// Quantised tiles taken at once. Each broadcast of inputs must serve two vectors of weights, or loads set the pace.
constexpr int kInt8Tiles = kParts == 1 ? 2 : 1;

// Primitives.
inline Floats multiply_add(Floats a, Floats b, Floats c);
inline Floats load_halves(const uint16_t* from);
inline Floats load_bytes(const int8_t* from);
inline void store_halves(uint16_t* to, Floats values);
inline void store_bytes(int8_t* to, const Ints (&values)[4]);  // Each value fits in a byte.

// GCC turns a memcpy of 16 bytes into a move of a 128-bit integer, which on Arm may go through the general registers.
template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

template <class T>
COPPICE_INLINE T load(const void* from) {
  return static_cast<const Unaligned<T>*>(from)->value;
}

template <class T>
COPPICE_INLINE void store(void* to, T value) {
  static_cast<Unaligned<T>*>(to)->value = value;
}

COPPICE_INLINE Floats splat(float value) { return value - Floats{}; }
COPPICE_INLINE Ints splat_word(const void* from) { return load<int32_t>(from) - Ints{}; }
COPPICE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

template <class T>
COPPICE_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
COPPICE_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

// The first `count` lanes, with zeros after them.
COPPICE_INLINE Floats load_first(const float* from, int count) {
  if (count >= kLanes) return load<Floats>(from);
  float lanes[kLanes] = {};
  for (int i = 0; i < count; ++i) lanes[i] = from[i];
  return load<Floats>(lanes);
}

COPPICE_INLINE void store_first(float* to, Floats values, int count) {
  if (count >= kLanes) return store(to, values);
  for (int i = 0; i < count; ++i) to[i] = values[i];
}

// Lane i takes the value of lane i ^ Distance.
template <int Distance, class Vector, int... Lane>
COPPICE_INLINE Vector swap_lanes(Vector values, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(values, values, (Lane ^ Distance)...);
}

using AllLanes = std::make_integer_sequence<int, kLanes>;

template <int... Lane>
COPPICE_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Ints{Lane...};
}

// These two leave their result in every lane.
template <int Distance = kLanes / 2, class Vector>
COPPICE_INLINE Vector lane_sum(Vector values) {
  values += swap_lanes<Distance>(values, AllLanes{});
  if constexpr (Distance > 1) values = lane_sum<Distance / 2>(values);
  return values;
}

template <int Distance = kLanes / 2>
COPPICE_INLINE Floats lane_max(Floats values) {
  values = larger(values, swap_lanes<Distance>(values, AllLanes{}));
  if constexpr (Distance > 1) values = lane_max<Distance / 2>(values);
  return values;
}

// For exact_math.h. This type has internal linkage, and so have the functions that are made from it.
struct VectorLanes {
  using Value = Floats;
  COPPICE_INLINE static Floats all(float value) { return splat(value); }
  COPPICE_INLINE static Floats fused(Floats a, Floats b, Floats c) { return multiply_add(a, b, c); }
  COPPICE_INLINE static Floats power_of_two(Floats rounded) { return Floats(((Ints(rounded) + 127) & 0xFF) << 23); }
};

COPPICE_INLINE Floats exponential(Floats x) { return exact_exponential<VectorLanes>(x); }
COPPICE_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exponential(-x)); }
COPPICE_INLINE Floats activate(Activation activation, Floats x) { return exact_activation<VectorLanes>(activation, x); }
COPPICE_INLINE Floats gated_value(Activation activation, Floats gate, Floats up) {
  return exact_gated_value<VectorLanes>(activation, gate, up);
}

inline float dot(const float* a, const float* b, int count) {
  Floats sums{};
  for (int i = 0; i < count; i += kLanes) sums += load_first(a + i, count - i) * load_first(b + i, count - i);
  return lane_sum(sums)[0];
}

// What RMS normalisation multiplies by.
inline float rms_scale(const float* values, int count, float epsilon) {
  return 1 / __builtin_sqrtf(dot(values, values, count) / static_cast<float>(count) + epsilon);
}

// Calls body(Count<n>{}) with n = count, which is from 1 to Most.
template <int N>
using Count = std::integral_constant<int, N>;

template <int Most, class Body>
COPPICE_INLINE void with_count(int count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, body);
  }
  body(Count<Most>{});
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
