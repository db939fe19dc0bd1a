#include "format/gguf_codebook_types.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/half.h"
#include "format/gguf_codebooks.h"

// A run is 8 weights, which share a byte of signs, and a block has 32 runs.

namespace coppice {
namespace {

constexpr int kRunsInBlock = 32;
constexpr std::array<uint8_t, 3> kIq2Levels = {8, 25, 43};
constexpr std::array<uint8_t, 8> kIq3XxsLevels = {4, 12, 20, 28, 36, 44, 52, 62};
constexpr int kSignedZeroCode = 128;

// `count` bits, from bit `first` of a little-endian string of them.
unsigned bit_field(const uint8_t* bytes, int first, int count) {
  unsigned bits = 0;
  for (int at = (first + count - 1) / 8; at >= first / 8; --at) bits = bits << 8 | bytes[at];
  return bits >> (first % 8) & ((1U << count) - 1);
}

float block_factor(const uint8_t* block) { return half_to_float(bit_field(block, 0, 16)); }

// Most scales are an odd multiple of the block's factor.
float odd_number(unsigned field) { return static_cast<float>(2 * field + 1); }

// Where only seven signs are stored, the eighth makes the number of negative weights even.
unsigned with_eighth_sign(unsigned signs) { return signs | (std::popcount(signs) & 1) << 7; }

void put_signed_levels(const uint8_t* digits, int count, std::span<const uint8_t> levels, unsigned signs,
                       uint8_t* codes) {
  for (int at = 0; at < count; ++at) {
    const int level = levels[digits[at]];
    codes[at] = kSignedZeroCode + ((signs >> at & 1) != 0 ? -level : level);
  }
}

void put_signed_scale(float scale, int group, float* scales, float* biases) {
  scales[group] = scale;
  biases[group] = -kSignedZeroCode * scale;
}

// IQ1's levels are -1, 0 and 1, all moved up or down by an eighth.
float iq1_bias(float scale, bool moved_down) { return scale * (moved_down ? -1.125F : -0.875F); }

}  // namespace

// The factor; each index's low byte; then 16 bits for each four runs: their indices' top 3 bits, a scale and a shift.
void decode_iq1_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int run = 0; run < kRunsInBlock; ++run) {
    const int group = run / 4;
    const uint8_t* fields = block + 34 + 2 * group;
    std::ranges::copy(gguf_codebooks().iq1[block[2 + run] | bit_field(fields, run % 4 * 3, 3) << 8], codes + run * 8);
    scales[group] = block_factor(block) * odd_number(bit_field(fields, 12, 3));
    biases[group] = iq1_bias(scales[group], bit_field(fields, 15, 1) != 0);
  }
}

// Each index's low byte; 4 bits a run, of its index's top and its shift; then four words, each of four 3-bit scales
// and a quarter of the factor.
void decode_iq1_m(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  const uint8_t* words = block + 48;
  unsigned factor = 0;
  for (int word = 0; word < 4; ++word) factor |= bit_field(words, word * 16 + 12, 4) << (word * 4);
  for (int run = 0; run < kRunsInBlock; ++run) {
    std::ranges::copy(gguf_codebooks().iq1[block[run] | bit_field(block + 32, run * 4, 3) << 8], codes + run * 8);
    scales[run] = half_to_float(factor) * odd_number(bit_field(words, run / 8 * 16 + run / 2 % 4 * 3, 3));
    biases[run] = iq1_bias(scales[run], bit_field(block + 32, run * 4 + 3, 1) != 0);
  }
}

// The factor; then 8 bytes for each four runs: their indices, seven signs each, and a scale.
void decode_iq2_xxs(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int run = 0; run < kRunsInBlock; ++run) {
    const uint8_t* fields = block + 2 + run / 4 * 8;
    const unsigned signs = with_eighth_sign(bit_field(fields + 4, run % 4 * 7, 7));
    put_signed_levels(gguf_codebooks().iq2_xxs[fields[run % 4]].data(), 8, kIq2Levels, signs, codes + run * 8);
    put_signed_scale(block_factor(block) * odd_number(bit_field(fields, 60, 4)) / 8, run / 4, scales, biases);
  }
}

// The factor; a 9-bit index and seven signs for each run; a scale for each two.
void decode_iq2_xs(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int run = 0; run < kRunsInBlock; ++run) {
    const unsigned index = bit_field(block + 2, run * 16, 9);
    const unsigned signs = with_eighth_sign(bit_field(block + 2, run * 16 + 9, 7));
    put_signed_levels(gguf_codebooks().iq2_xs[index].data(), 8, kIq2Levels, signs, codes + run * 8);
    put_signed_scale(block_factor(block) * odd_number(bit_field(block + 66, run / 2 * 4, 4)) / 8, run / 2, scales,
                     biases);
  }
}

// The factor; each index's low byte; each run's signs; each index's top 2 bits; a scale for each two runs.
void decode_iq2_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int run = 0; run < kRunsInBlock; ++run) {
    const unsigned index = block[2 + run] | bit_field(block + 66, run * 2, 2) << 8;
    put_signed_levels(gguf_codebooks().iq2_s[index].data(), 8, kIq2Levels, block[34 + run], codes + run * 8);
    put_signed_scale(block_factor(block) * odd_number(bit_field(block + 74, run / 2 * 4, 4)) / 8, run / 2, scales,
                     biases);
  }
}

// The factor; two indices for each run; then 4 bytes for each four runs: seven signs each, and a scale.
void decode_iq3_xxs(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int run = 0; run < kRunsInBlock; ++run) {
    const uint8_t* fields = block + 66 + run / 4 * 4;
    const unsigned signs = with_eighth_sign(bit_field(fields, run % 4 * 7, 7));
    for (int half = 0; half < 2; ++half) {
      put_signed_levels(gguf_codebooks().iq3_xxs[block[2 + run * 2 + half]].data(), 4, kIq3XxsLevels,
                        signs >> (half * 4), codes + run * 8 + half * 4);
    }
    put_signed_scale(block_factor(block) * odd_number(bit_field(fields, 28, 4)) / 4, run / 4, scales, biases);
  }
}

// The factor; the low bytes of two indices for each run; their top bits; each run's signs; a scale for each four runs.
// The levels are the odd numbers from -15 to 15, so they make even 4-bit codes.
void decode_iq3_s(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int point = 0; point < 2 * kRunsInBlock; ++point) {
    const auto& digits = gguf_codebooks().iq3_s[block[2 + point] | bit_field(block + 66, point, 1) << 8];
    const unsigned signs = bit_field(block + 74, point * 4, 4);
    for (int at = 0; at < 4; ++at) codes[point * 4 + at] = (signs >> at & 1) != 0 ? 7 - digits[at] : 8 + digits[at];
  }
  for (int group = 0; group < 8; ++group) {
    const float unit = block_factor(block) * odd_number(bit_field(block + 106, group * 4, 4));
    scales[group] = 2 * unit;
    biases[group] = -15 * unit;
  }
}

}  // namespace coppice
