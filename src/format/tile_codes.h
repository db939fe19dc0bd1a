#pragma once

#include "format/tiles.h"

// One code or weight of a block at a time, for importers and for looking up embeddings. A GPU's compiler may read this
// too, and is then given the macro's words.
#ifndef COPPICE_ANY_DEVICE
#define COPPICE_ANY_DEVICE
#endif

namespace coppice {

// As visit_block_type, and for f16 too.
template <class Visit>
auto visit_any_block_type(Encoding encoding, const Visit& visit) {
  return encoding == Encoding::kF16 ? visit(BlockType<F16Block>{}) : visit_block_type(encoding, visit);
}

// Where the bits above a code's low four lie: in which line, and how far up its byte.
template <int Bits>
struct HighBits {
  static constexpr int kCount = Bits - 4;

  COPPICE_ANY_DEVICE static int line(int col) { return kNibbleLines + col / 4 * kCount / 8; }
  COPPICE_ANY_DEVICE static int shift(int col) { return col / 4 * kCount % 8; }
};

template <class Block>
COPPICE_ANY_DEVICE int code_at(const Block& block, int row, int col) {
  if constexpr (Block::kBits == 8) {
    return block.codes[col / 4][row][col % 4];
  } else {
    using High = HighBits<Block::kBits>;
    int code = block.codes[col / 8][row][col % 4] >> (col & 4) & 15;
    if constexpr (High::kCount > 0) {
      code |= (block.codes[High::line(col)][row][col % 4] >> High::shift(col) & ((1 << High::kCount) - 1)) << 4;
    }
    return code;
  }
}

// The code's bits in the block must still be zero.
template <class Block>
void put_code(Block& block, int row, int col, int code) {
  if constexpr (Block::kBits == 8) {
    block.codes[col / 4][row][col % 4] = code;
  } else {
    using High = HighBits<Block::kBits>;
    block.codes[col / 8][row][col % 4] |= (code & 15) << (col & 4);
    if constexpr (High::kCount > 0) block.codes[High::line(col)][row][col % 4] |= code >> 4 << High::shift(col);
  }
}

template <class Levels>
COPPICE_ANY_DEVICE int level_of(BlockType<TableBlock<Levels>> /*type*/, int code) {
  return static_cast<int>((code < 8 ? Levels::kFirst : Levels::kSecond) >> (code % 8 * 8) & 0xFF) - Levels::kCentre;
}

template <int Bits>
COPPICE_ANY_DEVICE int level_of(BlockType<FactorBlock<Bits>> /*type*/, int code) {
  return code - FactorBlock<Bits>::kCentre;
}

COPPICE_ANY_DEVICE inline int level_of(BlockType<Q8CentredBlock> /*type*/, int code) {
  return code - Q8CentredBlock::kCentre;
}

// These leave out a tile's row scale. `widen` turns an f16's bits into a float.
template <int Bits, class Widen>
COPPICE_ANY_DEVICE float weight_at(const ZeroPointBlock<Bits>& block, int row, int col, Widen /*widen*/) {
  const auto group = block.groups[row][col / kGroupCols];
  return static_cast<float>(group.scale * (8 * code_at(block, row, col) - group.zero));
}

template <int Groups, class Widen>
COPPICE_ANY_DEVICE float weight_at(const Q4AffineBlock<Groups>& block, int row, int col, Widen widen) {
  const int group = col * Groups / kBlockCols;
  return widen(block.scales[group][row]) * static_cast<float>(code_at(block, row, col)) +
         widen(block.biases[group][row]);
}

template <class Widen>
COPPICE_ANY_DEVICE float weight_at(const Q8Block& block, int row, int col, Widen widen) {
  return widen(block.scales[row]) * static_cast<float>(code_at(block, row, col)) + widen(block.biases[row]);
}

// For a TableBlock or a Q8CentredBlock.
template <class Block, class Widen>
COPPICE_ANY_DEVICE float weight_at(const Block& block, int row, int col, Widen widen) {
  const int level = level_of(BlockType<Block>{}, code_at(block, row, col));
  return widen(block.scales[col / kGroupCols][row]) * static_cast<float>(level);
}

template <int Bits, class Widen>
COPPICE_ANY_DEVICE float weight_at(const FactorBlock<Bits>& block, int row, int col, Widen widen) {
  const int level = level_of(BlockType<FactorBlock<Bits>>{}, code_at(block, row, col));
  const int scaled = block.scales[row][col / FactorBlock<Bits>::kGroup] * level;
  return widen(block.factors[row]) * static_cast<float>(scaled);
}

template <class Widen>
COPPICE_ANY_DEVICE float weight_at(const F16Block& block, int row, int col, Widen widen) {
  return widen(block.values[col][row]);
}

// A weight as it is stored, which is before any rotation is undone. `col` counts from the start of the tile.
template <class Block, class Widen>
COPPICE_ANY_DEVICE float tile_weight(const std::byte* tile, int row, int col, Widen widen) {
  const auto* blocks = reinterpret_cast<const Block*>(tile + (kHasTileHeader<Block> ? sizeof(TileHeader) : 0));
  const float weight = weight_at(blocks[col / kBlockCols], row, col % kBlockCols, widen);
  return kHasTileHeader<Block> ? reinterpret_cast<const TileHeader*>(tile)->row_scales[row] * weight : weight;
}

}  // namespace coppice
