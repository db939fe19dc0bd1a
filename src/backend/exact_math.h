#pragma once

#include "backend/shapes.h"

// The activations, with every rounding spelt out, so that each device that compiles them gets the same bits. `Lanes`
// has the type Value, a float or a vector of them, and these functions:
//   all(x)            x in every lane
//   fused(a, b, c)    a * b + c, rounded once
//   power_of_two(r)   2 to the power of the integer in the low bits of r, as kRounder leaves it
#ifdef __CUDACC__
#define COPPICE_EXACT_MATH __device__ inline
#else
#define COPPICE_EXACT_MATH [[gnu::always_inline]] inline
#endif

namespace coppice {

// Adding this to a small float rounds it to an integer, which then stands in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

// A NaN stays one.
template <class Lanes, class Value = typename Lanes::Value>
COPPICE_EXACT_MATH Value exact_clamp(Value x, float low, float high) {
  x = Lanes::all(low) > x ? Lanes::all(low) : x;
  return Lanes::all(high) < x ? Lanes::all(high) : x;
}

// Good to 2 ulp. The argument is held within +-60, so that no product of the result is subnormal and slow.
template <class Lanes, class Value = typename Lanes::Value>
COPPICE_EXACT_MATH Value exact_exponential(Value x) {
  x = exact_clamp<Lanes>(x, -60, 60);
  const Value rounded = Lanes::fused(x, Lanes::all(1.44269504F), Lanes::all(kRounder));
  const Value power = rounded - kRounder;
  const Value rest = Lanes::fused(power, Lanes::all(2.12194440e-4F), Lanes::fused(power, Lanes::all(-0.693359375F), x));
  Value series = Lanes::fused(rest, Lanes::all(1.0F / 720), Lanes::all(1.0F / 120));
  series = Lanes::fused(series, rest, Lanes::all(1.0F / 24));
  series = Lanes::fused(series, rest, Lanes::all(1.0F / 6));
  series = Lanes::fused(series, rest, Lanes::all(0.5F));
  series = Lanes::fused(series, rest, Lanes::all(1));
  series = Lanes::fused(series, rest, Lanes::all(1));
  return series * Lanes::power_of_two(rounded);
}

template <class Lanes, class Value = typename Lanes::Value>
COPPICE_EXACT_MATH Value exact_activation(Activation activation, Value x) {
  // (1 + tanh(y)) / 2 is sigmoid(2y).
  const Value steepened = activation == Activation::kGelu ? x * (1.59576912F + 0.0713548163F * x * x) : x;
  return x / (1 + exact_exponential<Lanes>(-steepened));
}

template <class Lanes, class Value = typename Lanes::Value>
COPPICE_EXACT_MATH Value exact_gated_value(Activation activation, Value gate, Value up) {
  if (activation != Activation::kClampedSwiglu) return up * exact_activation<Lanes>(activation, gate);
  gate = Lanes::all(kSwigluLimit) < gate ? Lanes::all(kSwigluLimit) : gate;
  return (exact_clamp<Lanes>(up, -kSwigluLimit, kSwigluLimit) + 1) *
         (gate / (1 + exact_exponential<Lanes>(-kSwigluGain * gate)));
}

}  // namespace coppice
