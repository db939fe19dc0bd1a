#include "format/matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "format/affine.h"
#include "format/centred.h"
#include "format/quantize.h"
#include "format/rotation.h"
#include "format/tile_codes.h"

namespace coppice {
namespace {

constexpr std::array<std::string_view, 12> kEncodingNames = {"f16",   "q8",    "q6",    "q5",  "q4",  "q8s",
                                                             "q4g16", "q4g32", "q4g64", "q4s", "iq4", "fp4"};

// Any balanced pattern serves. Matrices that share one can share a prepared input.
constexpr uint64_t kDefaultSigns = 0x9E3779B97F4A7C15ULL;

void check_range(std::span<const float> values, Encoding encoding) {
  const auto fits = [](float value) { return std::abs(value) <= kMaxHalf; };
  if (static_cast<size_t>(std::ranges::count_if(values, fits)) == values.size()) return;
  fail(ErrorKind::kCorrupt, "a weight is {}, which {} cannot store", *std::ranges::find_if_not(values, fits),
       to_string(encoding));
}

void encode_tile(Encoding encoding, std::span<const float> rows, std::byte* tile) {
  if (encoding == Encoding::kF16) return encode_f16_tile(rows, tile);
  if (encoding == Encoding::kQ8) return encode_q8_tile(rows, tile);
  if (is_centred(encoding)) return encode_centred_tile(encoding, rows, {}, tile);
  if (has_zero_points(encoding)) return encode_zero_point_tile(encoding, rows, {}, tile);
  encode_affine_tile(encoding, rows, tile);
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

Encoding quant_of(Encoding encoding) {
  return encoding == Encoding::kQ8S ? Encoding::kQ8 : std::min(encoding, Encoding::kQ4);
}

CodeTraits code_traits(Encoding encoding) {
  if (encoding == Encoding::kF16) return {};
  return visit_block_type(encoding, []<class Block>(BlockType<Block>) {
    return CodeTraits{Block::kBits, Block::kGroup, Block::kCentre};
  });
}

size_t MatrixLayout::tile_bytes() const {
  return visit_any_block_type(encoding, [&]<class Block>(BlockType<Block>) {
    return (kHasTileHeader<Block> ? sizeof(TileHeader) : 0) + blocks() * sizeof(Block);
  });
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
    encode_tile(layout.encoding, padded, &tiles[first / kTileRows * layout.tile_bytes()]);
  }
}

void unpack_row(const MatrixLayout& layout, const std::byte* matrix, int row, std::span<float> out) {
  const std::byte* tile = matrix + row / kTileRows * layout.tile_bytes();
  std::array<float, kBlockCols> values{};
  for (int block = 0; block < layout.blocks(); ++block) {
    const int start = block * kBlockCols;
    visit_any_block_type(layout.encoding, [&]<class Block>(BlockType<Block>) {
      for (int col = 0; col < kBlockCols; ++col) {
        values[col] = tile_weight<Block>(tile, row % kTileRows, start + col, half_to_float);
      }
    });
    if (layout.rotation) unrotate(values, *layout.rotation);
    std::copy_n(values.begin(), std::min(kBlockCols, layout.cols - start), &out[start]);
  }
}

RowLines row_lines(const MatrixLayout& layout) {
  if (layout.encoding == Encoding::kF16) return {sizeof(F16Block), 0};
  return visit_block_type(layout.encoding, [&]<class Block>(BlockType<Block>) -> RowLines {
    if constexpr (kHasTileHeader<Block>) {
      return {layout.tile_bytes(), layout.tile_bytes()};
    } else if constexpr (requires { &Block::factors; }) {
      return {sizeof(Block), offsetof(Block, factors)};
    } else {
      return {sizeof(Block), sizeof(Block::codes)};
    }
  });
}

void copy_row(const MatrixLayout& layout, const std::byte* from, int from_row, std::byte* to, int to_row) {
  const size_t tile_bytes = layout.tile_bytes();
  from += from_row / kTileRows * tile_bytes;
  to += to_row / kTileRows * tile_bytes;
  const RowLines lines = row_lines(layout);
  for (size_t line = 0, size = 0; line < tile_bytes; line += size * kTileRows) {
    size = line % lines.part_bytes < lines.wide_bytes ? 4 : 2;
    std::copy_n(from + line + from_row % kTileRows * size, size, to + line + to_row % kTileRows * size);
  }
}

}  // namespace coppice
