#include "format/gguf_types.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/half.h"
#include "format/gguf_codebook_types.h"
#include "format/tile_codes.h"

namespace coppice {
namespace {

float half_at(const uint8_t* bytes) { return half_to_float(bytes[0] | bytes[1] << 8); }

// `count` bytes hold `count` codes in their low halves, and the next `count` in their high halves.
void split_nibbles(const uint8_t* bytes, int count, uint8_t* codes) {
  for (int at = 0; at < count; ++at) {
    codes[at] = bytes[at] & 15;
    codes[count + at] = bytes[at] >> 4;
  }
}

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, a bias unless the codes are centred, any fifth bits, and the low four.
template <int kBits, bool kCentred>
void decode_small_block(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  *scales = half_at(block);
  *biases = kCentred ? -*scales * (1 << (kBits - 1)) : half_at(block + 2);
  const uint8_t* fifth_bits = block + (kCentred ? 2 : 4);
  split_nibbles(fifth_bits + (kBits == 5 ? 4 : 0), 16, codes);
  for (int at = 0; kBits == 5 && at < 32; ++at) codes[at] |= (fifth_bits[at / 8] >> (at % 8) & 1) << 4;
}

void decode_q8_0(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  *scales = half_at(block);
  *biases = -128 * *scales;
  for (int at = 0; at < 32; ++at) codes[at] = block[2 + at] ^ 0x80;
}

// Each run of 32 bytes holds four runs of 32 two-bit fields.
int two_bits_at(const uint8_t* bytes, int index) {
  return bytes[index / 128 * 32 + index % 32] >> (index / 32 % 4 * 2) & 3;
}

int one_bit_at(const uint8_t* bytes, int index) { return bytes[index % 32] >> (index / 32) & 1; }

void decode_q2_k(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int group = 0; group < 16; ++group) {
    scales[group] = half_at(block + 80) * static_cast<float>(block[group] & 15);
    biases[group] = -half_at(block + 82) * static_cast<float>(block[group] >> 4);
  }
  for (int at = 0; at < 256; ++at) codes[at] = two_bits_at(block + 16, at);
}

void decode_q3_k(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int group = 0; group < 16; ++group) {
    const int low = block[96 + group % 8] >> (group / 8 * 4) & 15;
    const int high = block[104 + group % 4] >> (group / 4 * 2) & 3;
    scales[group] = half_at(block + 108) * static_cast<float>((low | high << 4) - 32);
    biases[group] = -4 * scales[group];
  }
  for (int at = 0; at < 256; ++at) codes[at] = two_bits_at(block + 32, at) | one_bit_at(block, at) << 2;
}

// Q4_K and Q5_K: two f16 factors, eight 6-bit scales and eight 6-bit biases in 12 bytes, any fifth bits, the low four.
template <int kBits>
void decode_large_block(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  const uint8_t* fields = block + 4;
  for (int group = 0; group < 8; ++group) {
    const uint8_t* field = fields + group % 4;
    const int scale = group < 4 ? field[0] & 63 : (field[8] & 15) | (field[0] >> 6) << 4;
    const int bias = group < 4 ? field[4] & 63 : field[8] >> 4 | (field[4] >> 6) << 4;
    scales[group] = half_at(block) * static_cast<float>(scale);
    biases[group] = -half_at(block + 2) * static_cast<float>(bias);
  }
  for (int run = 0; run < 4; ++run) split_nibbles(block + (kBits == 5 ? 48 : 16) + run * 32, 32, codes + run * 64);
  for (int at = 0; kBits == 5 && at < 256; ++at) codes[at] |= one_bit_at(block + 16, at) << 4;
}

void decode_q6_k(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int group = 0; group < 16; ++group) {
    scales[group] = half_at(block + 208) * static_cast<float>(static_cast<int8_t>(block[192 + group]));
    biases[group] = -32 * scales[group];
  }
  for (int run = 0; run < 2; ++run) split_nibbles(block + run * 64, 64, codes + run * 128);
  for (int at = 0; at < 256; ++at) codes[at] |= two_bits_at(block + 128, at) << 4;
}

// Each nibble chooses one of 16 uneven levels, which makes them wider codes to us.
template <class Levels>
void decode_table_group(const uint8_t* nibbles, int count, float scale, uint8_t* codes, float* scales, float* biases) {
  *scales = scale;
  *biases = -Levels::kCentre * scale;
  split_nibbles(nibbles, count / 2, codes);
  for (int at = 0; at < count; ++at) codes[at] = level_of(BlockType<TableBlock<Levels>>{}, codes[at]) + Levels::kCentre;
}

void decode_iq4_nl(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  decode_table_group<Iq4Levels>(block + 2, 32, half_at(block), codes, scales, biases);
}

void decode_iq4_xs(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int group = 0; group < 8; ++group) {
    const int low = block[4 + group / 2] >> (group % 2 * 4) & 15;
    const int high = block[2 + group / 4] >> (group % 4 * 2) & 3;
    decode_table_group<Iq4Levels>(block + 8 + group * 16, 32,
                                  half_at(block) * static_cast<float>((low | high << 4) - 32), codes + group * 32,
                                  scales + group, biases + group);
  }
}

// MXFP4 and NVFP4 hold 4-bit floats. Their levels count in halves, so each scale is halved.
void decode_mxfp4(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  decode_table_group<Fp4Levels>(block + 1, 32, std::ldexp(1.0F, block[0] - 128), codes, scales, biases);
}

// Each of its four scales is a float with 4 bits of exponent and 3 of mantissa, where all ones stands for zero.
void decode_nvfp4(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  for (int group = 0; group < 4; ++group) {
    const int exponent = block[group] >> 3 & 15;
    const int mantissa = block[group] == 0x7F ? 0 : (block[group] & 7) + (exponent > 0 ? 8 : 0);
    decode_table_group<Fp4Levels>(block + 4 + group * 8, 16,
                                  std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 11),
                                  codes + group * 16, scales + group, biases + group);
  }
}

// A byte is a fraction of 256, and its first digits in base 3 are codes: five in each of 48 bytes, then four in each
// of 4. Within each run of bytes, all the first digits come before all the second.
void decode_tq1_0(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  *scales = half_at(block + 52);
  *biases = -*scales;
  for (const auto& [count, digits] : {std::pair(32, 5), std::pair(16, 5), std::pair(4, 4)}) {
    for (int at = 0; at < count; ++at) {
      for (int digit = 0, rest = block[at]; digit < digits; ++digit, rest = rest * 3 % 256) {
        codes[digit * count + at] = rest * 3 / 256;
      }
    }
    block += count;
    codes += count * digits;
  }
}

void decode_tq2_0(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  *scales = half_at(block + 64);
  *biases = -*scales;
  for (int at = 0; at < 256; ++at) codes[at] = two_bits_at(block, at);
}

// Q1_0 and Q2_0: a scale, and 128 bits of codes in order. One bit gives -1 or 1, and two give -1, 0, 1 or 2.
template <int kBits>
void decode_tiny_codes(const uint8_t* block, uint8_t* codes, float* scales, float* biases) {
  *scales = half_at(block) * (kBits == 1 ? 2 : 1);
  *biases = -half_at(block);
  for (int bit = 0; bit < 128; bit += kBits) codes[bit / kBits] = block[2 + bit / 8] >> (bit % 8) & ((1 << kBits) - 1);
}

constexpr std::array<GgufType, 28> kGgufTypes = {{
    {0, "F32", 1, 4, FloatType::kF32},
    {1, "F16", 1, 2, FloatType::kF16},
    {30, "BF16", 1, 2, FloatType::kBF16},
    {2, "Q4_0", 32, 18, {}, 4, 32, decode_small_block<4, true>, Encoding::kQ4S},
    {3, "Q4_1", 32, 20, {}, 4, 32, decode_small_block<4, false>, Encoding::kQ4G32},
    {6, "Q5_0", 32, 22, {}, 5, 32, decode_small_block<5, true>, Encoding::kQ5},
    {7, "Q5_1", 32, 24, {}, 5, 32, decode_small_block<5, false>, Encoding::kQ5},
    {8, "Q8_0", 32, 34, {}, 8, 32, decode_q8_0, Encoding::kQ8S},
    {10, "Q2_K", 256, 84, {}, 2, 16, decode_q2_k},
    {11, "Q3_K", 256, 110, {}, 3, 16, decode_q3_k, Encoding::kQ4G16},
    {12, "Q4_K", 256, 144, {}, 4, 32, decode_large_block<4>, Encoding::kQ4},
    {13, "Q5_K", 256, 176, {}, 5, 32, decode_large_block<5>, Encoding::kQ5},
    {14, "Q6_K", 256, 210, {}, 6, 16, decode_q6_k, Encoding::kQ6},
    {20, "IQ4_NL", 32, 18, {}, 8, 32, decode_iq4_nl, Encoding::kIq4},
    {23, "IQ4_XS", 256, 136, {}, 8, 32, decode_iq4_xs, Encoding::kIq4},
    {19, "IQ1_S", 256, 50, {}, 2, 32, decode_iq1_s, Encoding::kQ4},
    {29, "IQ1_M", 256, 56, {}, 2, 8, decode_iq1_m, Encoding::kQ4, true},
    {16, "IQ2_XXS", 256, 66, {}, 8, 32, decode_iq2_xxs, Encoding::kQ4, true},
    {17, "IQ2_XS", 256, 74, {}, 8, 16, decode_iq2_xs, Encoding::kQ4, true},
    {22, "IQ2_S", 256, 82, {}, 8, 16, decode_iq2_s, Encoding::kQ4, true},
    {18, "IQ3_XXS", 256, 98, {}, 8, 32, decode_iq3_xxs, Encoding::kQ4, true},
    {21, "IQ3_S", 256, 110, {}, 4, 32, decode_iq3_s, Encoding::kQ4},
    {34, "TQ1_0", 256, 54, {}, 2, 256, decode_tq1_0, Encoding::kQ4G64},
    {35, "TQ2_0", 256, 66, {}, 2, 256, decode_tq2_0, Encoding::kQ4G64},
    {39, "MXFP4", 32, 17, {}, 5, 32, decode_mxfp4, Encoding::kFp4},
    {40, "NVFP4", 64, 36, {}, 5, 16, decode_nvfp4, Encoding::kQ6},
    {41, "Q1_0", 128, 18, {}, 1, 128, decode_tiny_codes<1>, Encoding::kQ4G64},
    {42, "Q2_0", 64, 18, {}, 2, 64, decode_tiny_codes<2>, Encoding::kQ4G64},
}};

constexpr std::array<std::pair<uint32_t, std::string_view>, 8> kUnreadGgufTypes = {
    {{9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"}, {43, "F8_E4M3"}}};

}  // namespace

const GgufType* find_gguf_type(uint32_t id) {
  const auto* found = std::ranges::find(kGgufTypes, id, &GgufType::id);
  return found == kGgufTypes.end() ? nullptr : found;
}

std::string gguf_type_name(uint32_t id) {
  if (const GgufType* type = find_gguf_type(id)) return std::string(type->name);
  for (const auto& [number, name] : kUnreadGgufTypes) {
    if (number == id) return std::string(name);
  }
  return "type " + std::to_string(id);
}

CodedValues decode_gguf_blocks(const GgufType& type, std::span<const std::byte> bytes) {
  const size_t blocks = bytes.size() / type.block_bytes;
  const size_t groups = type.block_values / type.group;
  CodedValues values(blocks * type.block_values, type.group);
  for (size_t block = 0; block < blocks; ++block) {
    type.decode(reinterpret_cast<const uint8_t*>(&bytes[block * type.block_bytes]),
                &values.codes[block * type.block_values], &values.scales[block * groups],
                &values.biases[block * groups]);
  }
  return values;
}

}  // namespace coppice
