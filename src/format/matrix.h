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
  // A model of floats can be given these, which go from the widest to the narrowest.
  kF16,
  kQ8,  // Groups of 64 with an f16 scale and bias: 8.5 bits a weight.
  kQ6,  // Groups of 16 with a byte of scale, under an f16 factor for each 64: 6.75 bits.
  kQ5,  // Groups of 32 with a byte each of scale and zero point, under an f32 scale per row: 5.5 bits.
  kQ4,  // The same: 4.5 bits.
  // These hold other engines' codes exactly.
  kQ8S,    // Groups of 32 with an f16 scale, and the levels -128 to 127: 8.5 bits.
  kQ4G16,  // As q6: 4.75 bits.
  kQ4G32,  // Groups of 32 with an f16 scale and bias: 5 bits.
  kQ4G64,  // The same in groups of 64: 4.5 bits.
  kQ4S,    // As q8s, with the levels -8 to 7: 4.5 bits.
  kIq4,    // The same with IQ4's levels.
  kFp4,    // The same with those of a 4-bit float.
};
constexpr Encoding kLastEncoding = Encoding::kFp4;

std::string_view to_string(Encoding encoding);  // Its name in lower case, such as "q4g32".
std::optional<Encoding> parse_encoding(std::string_view name);
// Only the encodings that a model of floats can be given.
std::optional<Encoding> parse_quant(std::string_view name);
// The one of those whose codes are as wide.
Encoding quant_of(Encoding encoding);

// What is the same in all blocks of a quantised encoding.
struct CodeTraits {
  int bits;
  int group;   // The columns that share a scale.
  int centre;  // The middle of the codes' range, once they have gone through any table.
  // Such codes fill a byte, so that a product's inputs are rounded by pairs (backend/operations.h).
  bool fills_bytes() const { return centre == 128; }
};

CodeTraits code_traits(Encoding encoding);  // All zero for f16.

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

// A tile is a run of parts of `part_bytes`. Each starts with `wide_bytes` in lines of which a row has four bytes. It
// has two of each line of the f16 values that follow.
struct RowLines {
  size_t part_bytes;
  size_t wide_bytes;
};

RowLines row_lines(const MatrixLayout& layout);

// Copies a row, as it is encoded, between two matrices that differ only in their number of rows.
void copy_row(const MatrixLayout& layout, const std::byte* from, int from_row, std::byte* to, int to_row);

}  // namespace coppice
