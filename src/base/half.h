#pragma once

#include <bit>
#include <cstdint>

namespace coppice {

constexpr float kMaxHalf = 65504.0F;

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float half_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t shifted = (bits & 0x7FFFU) << 13;
  // Multiplying by 2^112 moves the exponent's bias from 15 to 127 and normalises subnormals.
  const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
  return std::bit_cast<float>(sign | ((bits & 0x7C00U) == 0x7C00U ? shifted | 0x7F800000U : finite));
}

// Rounds to nearest, ties to even, as the F16C instructions do.
inline uint16_t float_to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
  uint32_t half = 0;
  if (magnitude >= 0x47800000U) {
    half = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (magnitude < 0x38800000U) {
    // Floats near 0.5 are 2^-24 apart, like subnormal halves, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else {
    half = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(sign | half);
}

}  // namespace coppice
