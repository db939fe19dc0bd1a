#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/types.h"

namespace coppice {

// A matrix is a run of tiles of 16 rows, and a tile a run of blocks of 64 columns, both padded with zeros.
// tiles.h has the bytes of each.
constexpr int kTileRows = 16;
constexpr int kBlockCols = 64;

// The width of the codes, their group size and their scale type.
enum class Encoding : uint8_t {
  kF16,
  kQ8,  // Groups of 64 with an f16 scale and bias: 8.5 bits a weight.
  kQ4,  // Groups of 32 with a byte each of scale and zero point, under an f32 scale per row: 4.5 bits a weight.
  // These two hold other engines' 4-bit codes exactly, with an f16 scale and bias for each group.
  kQ4G32,  // 5 bits a weight.
  kQ4G64,  // 4.5 bits a weight.
};

std::string_view to_string(Encoding encoding);  // "f16", "q8", "q4", "q4g32" or "q4g64"
std::optional<Encoding> parse_encoding(std::string_view name);
// Only the encodings that a model of floats can be given: f16, q8 and q4.
std::optional<Encoding> parse_quant(std::string_view name);

struct MatrixLayout {
  int rows = 0;  // Outputs.
  int cols = 0;  // Inputs.
  Encoding encoding = Encoding::kF16;
  // If set, the stored rows are rotated (rotation.h), and these bits are the signs of each block's columns.
  std::optional<uint64_t> rotation;

  int tiles() const { return ceil_div(rows, kTileRows); }
  int blocks() const { return ceil_div(cols, kBlockCols); }
  size_t tile_bytes() const;
  size_t bytes() const { return tile_bytes() * tiles(); }
  bool operator==(const MatrixLayout&) const = default;
};

// The layout that importers give a matrix of floats.
MatrixLayout default_layout(int rows, int cols, Encoding encoding);

// Encodes whole rows, starting at a tile's first, into ceil(row count / 16) tiles. Tiles are independent, so a matrix
// can be packed in pieces on many threads. Throws kCorrupt for a value that is not finite or is too large to store.
void pack_rows(const MatrixLayout& layout, std::span<const float> values, std::span<std::byte> tiles);

// Decodes one row of a whole matrix into `cols` floats, undoing the rotation.
void unpack_row(const MatrixLayout& layout, const std::byte* matrix, int row, std::span<float> out);

// Each block of a tile starts with this many bytes in lines of codes, of which a row has four bytes. It has two of each
// line of the f16 values that follow. A q4 tile is all of the first kind.
size_t block_code_bytes(const MatrixLayout& layout);

// Copies a row, as it is encoded, between two matrices that differ only in their number of rows.
void copy_row(const MatrixLayout& layout, const std::byte* from, int from_row, std::byte* to, int to_row);

}  // namespace coppice
