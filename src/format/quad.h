#pragma once

#include <array>

#include "format/tile_codes.h"

// The quantisers for q4 and q5 work on four rows at once, a lane each: the width that every CPU has.
namespace coppice {

using Quad = float __attribute__((vector_size(16)));
constexpr int kQuadRows = 4;
using QuadGroup = std::array<Quad, kGroupCols>;

inline Quad splat(float value) { return Quad{} + value; }
inline Quad lesser(Quad a, Quad b) { return a < b ? a : b; }
inline Quad greater(Quad a, Quad b) { return a > b ? a : b; }
inline Quad reciprocal(Quad value) { return value > 1e-30F ? 1.0F / greater(value, splat(1e-30F)) : Quad{}; }

inline Quad round_within(Quad value, float low, float high) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return (lesser(greater(value, splat(low)), splat(high)) + kDropsFraction) - kDropsFraction;
}

template <class Block>
constexpr float kTopCode = 2 * Block::kCentre - 1;

template <class Block>
Quad nearest_code(Quad value, Quad inverse_step, Quad zero) {
  return round_within(value * inverse_step + zero / 8, 0, kTopCode<Block>);
}

// Writes one group of four rows to half of a block whose codes there are still zero.
template <class Block>
void put_quad_group(const QuadGroup& codes, Quad scale, Quad zero, Block& block, int half, int first_row) {
  for (int lane = 0; lane < kQuadRows; ++lane) {
    for (int col = 0; col < kGroupCols; ++col) {
      put_code(block, first_row + lane, half * kGroupCols + col, static_cast<int>(codes[col][lane]));
    }
    block.groups[first_row + lane][half] = {static_cast<uint8_t>(scale[lane]), static_cast<uint8_t>(zero[lane])};
  }
}

}  // namespace coppice
