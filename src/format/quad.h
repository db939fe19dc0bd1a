#pragma once

#include <array>

#include "format/tiles.h"

// The 4-bit quantisers work on four rows at once, a lane each: the width that every CPU has.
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

inline Quad q4_code(Quad value, Quad inverse_step, Quad zero) {
  return round_within(value * inverse_step + zero / 8, 0, 15);
}

// Writes one group of four rows to half of a block whose codes there are still zero.
inline void put_q4_group(const QuadGroup& codes, Quad scale, Quad zero, Q4Block& block, int half, int first_row) {
  for (int lane = 0; lane < kQuadRows; ++lane) {
    for (int col = 0; col < kGroupCols; ++col) {
      block.codes[half * 4 + col / 8][first_row + lane][col % 4] |= static_cast<int>(codes[col][lane]) << (col & 4);
    }
    block.groups[first_row + lane][half] = {static_cast<uint8_t>(scale[lane]), static_cast<uint8_t>(zero[lane])};
  }
}

}  // namespace coppice
