#pragma once

#include <cstdint>

namespace coppice {

// Each is a GgufType's `decode`, for a block of 256 weights.
void decode_iq1_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq1_m(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq2_xxs(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq2_xs(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq2_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq3_xxs(const uint8_t* block, uint8_t* codes, float* scales, float* biases);
void decode_iq3_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases);

}  // namespace coppice
