#include "format/matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "format/affine.h"
#include "format/quantize.h"
#include "format/rotation.h"
#include "format/tiles.h"

namespace coppice {
namespace {

constexpr std::array<std::string_view, 5> kEncodingNames = {"f16", "q8", "q4", "q4g32", "q4g64"};

// Any balanced pattern serves. Matrices that share one can share a prepared input.
constexpr uint64_t kDefaultSigns = 0x9E3779B97F4A7C15ULL;

void check_range(std::span<const float> values, Encoding encoding) {
  const auto fits = [](float value) { return std::abs(value) <= kMaxHalf; };
  if (static_cast<size_t>(std::ranges::count_if(values, fits)) == values.size()) return;
  fail(ErrorKind::kCorrupt, "a weight is {}, which {} cannot store", *std::ranges::find_if_not(values, fits),
       to_string(encoding));
}

template <int Groups>
float affine_value(const std::byte* tile, int row, int block, int col) {
  const auto& q4 = reinterpret_cast<const Q4AffineBlock<Groups>*>(tile)[block];
  const int group = col * Groups / kBlockCols;
  const int code = (q4.codes[col / 8][row][col % 4] >> (col & 4)) & 15;
  return half_to_float(q4.scales[group][row]) * static_cast<float>(code) + half_to_float(q4.biases[group][row]);
}

float stored_value(const MatrixLayout& layout, const std::byte* tile, int row, int block, int col) {
  if (layout.encoding == Encoding::kF16) {
    return half_to_float(reinterpret_cast<const F16Block*>(tile)[block].values[col][row]);
  }
  if (layout.encoding == Encoding::kQ8) {
    const Q8Block& q8 = reinterpret_cast<const Q8Block*>(tile)[block];
    const uint8_t code = q8.codes[col / 4][row][col % 4];
    return half_to_float(q8.scales[row]) * static_cast<float>(code) + half_to_float(q8.biases[row]);
  }
  if (layout.encoding == Encoding::kQ4G32) return affine_value<2>(tile, row, block, col);
  if (layout.encoding == Encoding::kQ4G64) return affine_value<1>(tile, row, block, col);
  const auto* header = reinterpret_cast<const Q4Header*>(tile);
  const Q4Block& q4 = reinterpret_cast<const Q4Block*>(header + 1)[block];
  const Q4Block::Group group = q4.groups[row][col / kGroupCols];
  const int code = (q4.codes[col / 8][row][col % 4] >> (col & 4)) & 15;
  return header->row_scales[row] * static_cast<float>(group.scale * (8 * code - group.zero));
}

}  // namespace

std::string_view to_string(Encoding encoding) { return kEncodingNames.at(static_cast<size_t>(encoding)); }

std::optional<Encoding> parse_encoding(std::string_view name) {
  const auto* found = std::ranges::find(kEncodingNames, name);
  if (found == kEncodingNames.end()) return std::nullopt;
  return static_cast<Encoding>(found - kEncodingNames.begin());
}

std::optional<Encoding> parse_quant(std::string_view name) {
  const std::optional<Encoding> encoding = parse_encoding(name);
  return encoding <= Encoding::kQ4 ? encoding : std::nullopt;
}

size_t MatrixLayout::tile_bytes() const {
  if (encoding == Encoding::kQ4) return sizeof(Q4Header) + blocks() * sizeof(Q4Block);
  if (encoding == Encoding::kQ4G32) return blocks() * sizeof(Q4AffineBlock<2>);
  if (encoding == Encoding::kQ4G64) return blocks() * sizeof(Q4AffineBlock<1>);
  return blocks() * (encoding == Encoding::kQ8 ? sizeof(Q8Block) : sizeof(F16Block));
}

MatrixLayout default_layout(int rows, int cols, Encoding encoding) {
  return {rows, cols, encoding, encoding == Encoding::kF16 ? std::nullopt : std::optional(kDefaultSigns)};
}

void pack_rows(const MatrixLayout& layout, std::span<const float> values, std::span<std::byte> tiles) {
  const size_t cols = layout.cols;
  const size_t padded_cols = round_up(layout.cols, kBlockCols);
  const size_t rows = values.size() / cols;
  std::vector<float> padded(kTileRows * padded_cols);
  for (size_t first = 0; first < rows; first += kTileRows) {
    std::ranges::fill(padded, 0.0F);
    for (size_t row = first; row < std::min(rows, first + kTileRows); ++row) {
      std::ranges::copy(values.subspan(row * cols, cols), &padded[(row - first) * padded_cols]);
    }
    if (layout.rotation) rotate(padded, *layout.rotation);
    check_range(padded, layout.encoding);
    std::byte* tile = &tiles[first / kTileRows * layout.tile_bytes()];
    if (layout.encoding == Encoding::kQ4) encode_q4_tile(padded, tile);
    if (layout.encoding == Encoding::kQ8) encode_q8_tile(padded, tile);
    if (layout.encoding == Encoding::kF16) encode_f16_tile(padded, tile);
    if (layout.encoding >= Encoding::kQ4G32) encode_affine_tile(layout.encoding, padded, tile);
  }
}

void unpack_row(const MatrixLayout& layout, const std::byte* matrix, int row, std::span<float> out) {
  const std::byte* tile = matrix + row / kTileRows * layout.tile_bytes();
  std::array<float, kBlockCols> values{};
  for (int block = 0; block < layout.blocks(); ++block) {
    for (int col = 0; col < kBlockCols; ++col) values[col] = stored_value(layout, tile, row % kTileRows, block, col);
    if (layout.rotation) unrotate(values, *layout.rotation);
    const int start = block * kBlockCols;
    std::copy_n(values.begin(), std::min(kBlockCols, layout.cols - start), &out[start]);
  }
}

size_t block_code_bytes(const MatrixLayout& layout) {
  if (layout.encoding == Encoding::kQ4) return layout.tile_bytes() / layout.blocks();
  if (layout.encoding == Encoding::kF16) return 0;
  return layout.encoding == Encoding::kQ8 ? sizeof(Q8Block::codes) : sizeof(Q4Block::codes);
}

void copy_row(const MatrixLayout& layout, const std::byte* from, int from_row, std::byte* to, int to_row) {
  const size_t tile_bytes = layout.tile_bytes();
  from += from_row / kTileRows * tile_bytes;
  to += to_row / kTileRows * tile_bytes;
  const size_t block_bytes = tile_bytes / layout.blocks();
  const size_t code_bytes = block_code_bytes(layout);
  for (size_t line = 0, size = 0; line < tile_bytes; line += size * kTileRows) {
    size = line % block_bytes < code_bytes ? 4 : 2;
    std::copy_n(from + line + from_row % kTileRows * size, size, to + line + to_row % kTileRows * size);
  }
}

}  // namespace coppice
