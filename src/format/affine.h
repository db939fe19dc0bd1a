#pragma once

#include <cstdint>
#include <span>

#include "format/matrix.h"

namespace coppice {

// Whole rows of a matrix that is already quantised: weight = scale * code + bias.
struct AffineRows {
  std::span<const uint8_t> codes;  // [rows][cols]
  std::span<const float> scales;   // [rows][groups], of group_cols(encoding) columns each. They may be negative.
  std::span<const float> biases;
};

// The columns that share a scale.
inline int group_cols(Encoding encoding) { return code_traits(encoding).group; }

// As pack_rows, but for levels that the encoding can hold, so that the codes move unchanged. Scales and biases are
// rounded as it stores them. An f16 holds any BF16 value from 2^-17 up exactly; one too large for it is kCorrupt.
void pack_codes(const MatrixLayout& layout, const AffineRows& rows, std::span<std::byte> tiles);

// Rounds a tile's floats, as in quantize.h, to q4g32 or q4g64 by each group's range.
void encode_affine_tile(Encoding encoding, std::span<const float> rows, std::byte* tile);

}  // namespace coppice
