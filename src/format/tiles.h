#pragma once

#include <cstdint>
#include <type_traits>

#include "format/matrix.h"

// The bytes of a tile. Every 64-byte line holds four bytes of each of the tile's 16 rows, so a vector lane belongs to
// one row and a product needs no horizontal sum. Plain data only: the kernels of every instruction set include this.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace coppice {

constexpr int kGroupCols = 32;
constexpr int kNibbleLines = kBlockCols / 8;

// A block's codes of 4, 5 or 6 bits. In the first eight lines, lines[i][row][j] has the low four bits of column 8i + j
// in its low half, and those of column 8i + 4 + j in its high half. The other lines hold the remaining bits: byte j has
// those of every fourth column from j, lowest first, and each line goes on where the last one ended.
template <int Bits>
using CodeLines = uint8_t[2 * Bits][kTileRows][4];

// Each quantised block states kBits, the width of its codes; kGroup, the columns that share a scale; and kCentre, the
// code in the middle of its range.

// weight = row scale * scale * (8 * code - zero)
template <int Bits>
struct ZeroPointBlock {
  static constexpr int kBits = Bits;
  static constexpr int kGroup = kGroupCols;
  static constexpr int kCentre = 1 << (Bits - 1);

  CodeLines<Bits> codes;
  struct Group {
    uint8_t scale;
    uint8_t zero;  // In eighths of a code, below 16 * kCentre.
  } groups[kTileRows][kBlockCols / kGroup];
};
using Q4Block = ZeroPointBlock<4>;
using Q5Block = ZeroPointBlock<5>;

// A tile of those starts with this; its blocks follow.
struct TileHeader {
  float row_scales[kTileRows];
};

// weight = scale * code + bias
template <int Groups>
struct Q4AffineBlock {
  static constexpr int kBits = 4;
  static constexpr int kGroup = kBlockCols / Groups;
  static constexpr int kCentre = 8;

  CodeLines<4> codes;
  uint16_t scales[Groups][kTileRows];  // f16
  uint16_t biases[Groups][kTileRows];  // f16
};

// weight = scale * code + bias
struct Q8Block {
  static constexpr int kBits = 8;
  static constexpr int kGroup = kBlockCols;
  static constexpr int kCentre = 128;

  uint8_t codes[kBlockCols / 4][kTileRows][4];  // codes[i][row][j] is column 4i + j.
  uint16_t scales[kTileRows];                   // f16
  uint16_t biases[kTileRows];                   // f16
};

// weight = scale * (code - kCentre)
struct Q8CentredBlock {
  static constexpr int kBits = 8;
  static constexpr int kGroup = kGroupCols;
  static constexpr int kCentre = 128;

  uint8_t codes[kBlockCols / 4][kTileRows][4];      // As in Q8Block.
  uint16_t scales[kBlockCols / kGroup][kTileRows];  // f16
};

// Eight levels, each moved up by `centre` into an unsigned byte. The first is the lowest byte.
consteval uint64_t level_bytes(int centre, const int (&levels)[8]) {
  uint64_t bytes = 0;
  for (int i = 0; i < 8; ++i) bytes |= static_cast<uint64_t>(levels[i] + centre) << (8 * i);
  return bytes;
}

// The 16 levels of a table: kFirst has those of codes 0 to 7, and kSecond the rest. kLargest is their largest byte.
struct EvenLevels {
  static constexpr int kCentre = 8;
  static constexpr int kLargest = 15;
  static constexpr uint64_t kFirst = level_bytes(kCentre, {-8, -7, -6, -5, -4, -3, -2, -1});
  static constexpr uint64_t kSecond = level_bytes(kCentre, {0, 1, 2, 3, 4, 5, 6, 7});
};

// GGUF's IQ4_NL and IQ4_XS.
struct Iq4Levels {
  static constexpr int kCentre = 128;
  static constexpr int kLargest = 241;
  static constexpr uint64_t kFirst = level_bytes(kCentre, {-127, -104, -83, -65, -49, -35, -22, -10});
  static constexpr uint64_t kSecond = level_bytes(kCentre, {1, 13, 25, 38, 53, 69, 89, 113});
};

// The 4-bit floats of MXFP4, doubled.
struct Fp4Levels {
  static constexpr int kCentre = 12;
  static constexpr int kLargest = 24;
  static constexpr uint64_t kFirst = level_bytes(kCentre, {0, 1, 2, 3, 4, 6, 8, 12});
  static constexpr uint64_t kSecond = level_bytes(kCentre, {0, -1, -2, -3, -4, -6, -8, -12});
};

// weight = scale * level[code]
template <class Levels>
struct TableBlock {
  static constexpr int kBits = 4;
  static constexpr int kGroup = kGroupCols;
  static constexpr int kCentre = Levels::kCentre;

  CodeLines<4> codes;
  uint16_t scales[kBlockCols / kGroup][kTileRows];  // f16
};

// weight = factor * scale * (code - kCentre)
template <int Bits>
struct FactorBlock {
  static constexpr int kBits = Bits;
  static constexpr int kGroup = 16;
  static constexpr int kCentre = 1 << (Bits - 1);

  CodeLines<Bits> codes;
  int8_t scales[kTileRows][kBlockCols / kGroup];
  uint16_t factors[kTileRows];  // f16
};

struct F16Block {
  uint16_t values[kBlockCols][kTileRows];
};

static_assert(sizeof(Q4Block) == 576 && sizeof(Q5Block) == 704 && sizeof(TableBlock<Iq4Levels>) == 576);
static_assert(sizeof(FactorBlock<6>) == 864 && sizeof(Q8Block) == 1088 && sizeof(F16Block) == 2048);

template <class Block>
constexpr bool kHasTileHeader = std::is_same_v<Block, Q4Block> || std::is_same_v<Block, Q5Block>;

template <class Block>
using BlockType = std::type_identity<Block>;

// Calls visit(BlockType<Block>{}) with the block of any encoding but f16.
template <class Visit>
auto visit_block_type(Encoding encoding, const Visit& visit) {
  if (encoding == Encoding::kQ4) return visit(BlockType<Q4Block>{});
  if (encoding == Encoding::kQ5) return visit(BlockType<Q5Block>{});
  if (encoding == Encoding::kQ6) return visit(BlockType<FactorBlock<6>>{});
  if (encoding == Encoding::kQ4G16) return visit(BlockType<FactorBlock<4>>{});
  if (encoding == Encoding::kQ4G32) return visit(BlockType<Q4AffineBlock<2>>{});
  if (encoding == Encoding::kQ4G64) return visit(BlockType<Q4AffineBlock<1>>{});
  if (encoding == Encoding::kQ4S) return visit(BlockType<TableBlock<EvenLevels>>{});
  if (encoding == Encoding::kIq4) return visit(BlockType<TableBlock<Iq4Levels>>{});
  if (encoding == Encoding::kFp4) return visit(BlockType<TableBlock<Fp4Levels>>{});
  if (encoding == Encoding::kQ8S) return visit(BlockType<Q8CentredBlock>{});
  return visit(BlockType<Q8Block>{});
}

}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays)
