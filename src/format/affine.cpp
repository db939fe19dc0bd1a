#include "format/affine.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "format/centred.h"
#include "format/tile_codes.h"

namespace coppice {
namespace {

float storable(float value) {
  if (!(std::abs(value) <= kMaxHalf)) fail(ErrorKind::kCorrupt, "a scale or bias is {}, which f16 cannot store", value);
  return value;
}

uint16_t checked_half(float value) { return float_to_half(storable(value)); }

void put_group(Q8Block& block, int row, int /*start*/, std::span<const uint8_t> codes, float scale, float bias) {
  for (size_t col = 0; col < codes.size(); ++col) block.codes[col / 4][row][col % 4] = codes[col];
  block.scales[row] = checked_half(scale);
  block.biases[row] = checked_half(bias);
}

template <int Groups>
void put_group(Q4AffineBlock<Groups>& block, int row, int start, std::span<const uint8_t> codes, float scale,
               float bias) {
  for (int col = start; const uint8_t code : codes) put_code(block, row, col++, code);
  block.scales[start / kGroupCols][row] = checked_half(scale);
  block.biases[start / kGroupCols][row] = checked_half(bias);
}

template <class Block>
void pack_blocks(const MatrixLayout& layout, const AffineRows& rows, std::byte* tiles) {
  const int step = group_cols(layout.encoding);
  size_t group = 0;
  for (size_t row = 0; row < rows.codes.size() / layout.cols; ++row) {
    auto* blocks = reinterpret_cast<Block*>(tiles + row / kTileRows * layout.tile_bytes());
    for (int col = 0; col < layout.cols; col += step, ++group) {
      put_group(blocks[col / kBlockCols], static_cast<int>(row % kTileRows), col % kBlockCols,
                rows.codes.subspan(row * layout.cols + col, std::min(step, layout.cols - col)), rows.scales[group],
                rows.biases[group]);
    }
  }
}

// An encoding without f16 biases takes each tile as floats, and rounds them back to the levels that they came from.
void pack_through_floats(const MatrixLayout& layout, const AffineRows& rows, std::byte* tiles) {
  const size_t cols = layout.cols;
  const size_t step = group_cols(layout.encoding);
  const size_t padded_cols = round_up(layout.cols, kBlockCols);
  const size_t count = rows.codes.size() / cols;
  const auto encode = is_centred(layout.encoding) ? encode_centred_tile : encode_zero_point_tile;
  for (size_t first = 0, group = 0; first < count; first += kTileRows, tiles += layout.tile_bytes()) {
    std::vector<float> values(kTileRows * padded_cols);
    std::vector<float> scales(values.size() / step);
    std::vector<float> biases(scales.size());
    for (size_t row = first; row < std::min(count, first + kTileRows); ++row) {
      for (size_t col = 0; col < cols; col += step, ++group) {
        size_t at = (row - first) * padded_cols + col;
        const float scale = scales[at / step] = storable(rows.scales[group]);
        const float bias = biases[at / step] = storable(rows.biases[group]);
        for (const uint8_t code : rows.codes.subspan(row * cols + col, std::min(step, cols - col))) {
          values[at++] = scale * static_cast<float>(code) + bias;
        }
      }
    }
    encode(layout.encoding, values, {scales, biases}, tiles);
  }
}

}  // namespace

void pack_codes(const MatrixLayout& layout, const AffineRows& rows, std::span<std::byte> tiles) {
  if (is_centred(layout.encoding) || has_zero_points(layout.encoding)) {
    return pack_through_floats(layout, rows, tiles.data());
  }
  std::ranges::fill(tiles, std::byte{0});
  if (layout.encoding == Encoding::kQ8) pack_blocks<Q8Block>(layout, rows, tiles.data());
  if (layout.encoding == Encoding::kQ4G32) pack_blocks<Q4AffineBlock<2>>(layout, rows, tiles.data());
  if (layout.encoding == Encoding::kQ4G64) pack_blocks<Q4AffineBlock<1>>(layout, rows, tiles.data());
}

void encode_affine_tile(Encoding encoding, std::span<const float> rows, std::byte* tile) {
  const size_t step = group_cols(encoding);
  std::vector<uint8_t> codes;
  std::vector<float> scales;
  std::vector<float> biases;
  for (size_t start = 0; start < rows.size(); start += step) {
    const auto [low, high] = std::ranges::minmax(rows.subspan(start, step));
    scales.push_back((high - low) / 15);
    biases.push_back(low);
    for (const float value : rows.subspan(start, step)) {
      codes.push_back(high > low ? static_cast<uint8_t>(std::lround((value - low) / (high - low) * 15)) : 0);
    }
  }
  const MatrixLayout layout{kTileRows, static_cast<int>(rows.size() / kTileRows), encoding, {}};
  pack_codes(layout, {codes, scales, biases}, {tile, layout.tile_bytes()});
}

}  // namespace coppice
