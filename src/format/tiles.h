#pragma once

#include <cstdint>

#include "format/matrix.h"

// The bytes of a tile. Every 64-byte line holds four bytes of each of the tile's 16 rows, so a vector lane belongs to
// one row and a product needs no horizontal sum. Plain data only: the kernels of every instruction set include this.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace coppice {

constexpr int kGroupCols = 32;

// weight = row scale * scale * (8 * code - zero)
struct Q4Block {
  // codes[i][row][j] has column 8i + j in its low half and 8i + 4 + j in its high half.
  uint8_t codes[kBlockCols / 8][kTileRows][4];
  struct Group {
    uint8_t scale;
    uint8_t zero;  // In eighths of a code, below 128, so that scale * zero fits in 16 signed bits.
  } groups[kTileRows][kBlockCols / kGroupCols];
};

// A q4 tile starts with this; its blocks follow.
struct Q4Header {
  float row_scales[kTileRows];
};

// weight = scale * code + bias
template <int Groups>
struct Q4AffineBlock {
  uint8_t codes[kBlockCols / 8][kTileRows][4];  // As in Q4Block.
  uint16_t scales[Groups][kTileRows];           // f16
  uint16_t biases[Groups][kTileRows];           // f16
};

// weight = scale * code + bias
struct Q8Block {
  uint8_t codes[kBlockCols / 4][kTileRows][4];  // codes[i][row][j] is column 4i + j.
  uint16_t scales[kTileRows];                   // f16
  uint16_t biases[kTileRows];                   // f16
};

struct F16Block {
  uint16_t values[kBlockCols][kTileRows];
};

static_assert(sizeof(Q4Block) == 576 && sizeof(Q8Block) == 1088 && sizeof(F16Block) == 2048);

}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays)
