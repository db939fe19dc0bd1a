#pragma once

#include <cmath>
#include <cstdint>

#include "base/half.h"

// The few intrinsics that the VNNI kernels call, lane by lane as Intel's manual defines them, so that those kernels'
// logic is tested on CPUs that cannot run them.
namespace emulated {

template <class Lane, int Bytes>
struct VectorOf {
  typedef Lane Type __attribute__((vector_size(Bytes)));
};

template <class Lane, int Bytes>
using Vector = typename VectorOf<Lane, Bytes>::Type;

// Adds to each 32-bit lane the products of the A and B elements within it.
template <class A, class B, class Register>
Register dot(Register sums, Register a, Register b) {
  auto totals = Vector<int32_t, sizeof sums>(sums);
  const auto left = Vector<A, sizeof a>(a);
  const auto right = Vector<B, sizeof b>(b);
  for (unsigned i = 0; i < sizeof a / sizeof(A); ++i) totals[i * sizeof(A) / 4] += left[i] * right[i];
  return Register(totals);
}

// Looks each byte up in its own 16 bytes of the table. A set top bit gives 0.
template <class Register>
Register shuffle_bytes(Register table, Register indices) {
  using Bytes = Vector<int8_t, sizeof table>;
  Bytes out{};
  for (unsigned i = 0; i < sizeof table; ++i) {
    if (const int index = Bytes(indices)[i]; index >= 0) out[i] = Bytes(table)[i / 16 * 16 + index % 16];
  }
  return Register(out);
}

template <class Register>
Register fused_multiply_add(Register a, Register b, Register c) {
  for (unsigned i = 0; i < sizeof a / 4; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

template <class Register>
Vector<float, 64> widen_halves(uint16_t mask, Register halves) {
  Vector<float, 64> out{};
  for (int i = 0; i < 16; ++i)
    out[i] = (mask >> i & 1) != 0 ? coppice::half_to_float(Vector<uint16_t, 32>(halves)[i]) : 0;
  return out;
}

template <class Register>
Vector<int32_t, 64> widen_bytes(uint16_t mask, Register bytes) {
  Vector<int32_t, 64> out{};
  for (int i = 0; i < 16; ++i) out[i] = (mask >> i & 1) != 0 ? Vector<int8_t, 16>(bytes)[i] : 0;
  return out;
}

template <class Register>
Vector<uint16_t, 32> narrow_floats(uint16_t mask, Register values, int /*rounding*/) {
  Vector<uint16_t, 32> out{};
  for (int i = 0; i < 16; ++i) out[i] = (mask >> i & 1) != 0 ? coppice::float_to_half(values[i]) : 0;
  return out;
}

}  // namespace emulated
