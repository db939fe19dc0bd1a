#pragma once

#include "backend/cpu/generic/vectors.h"

// Takes a vector's worth of a block's rows apart: into codes of a byte each, and a float scale for each group.
// `part` says which of the tile's rows, and counts on through the tiles of a panel.
// NOLINTBEGIN(modernize-avoid-c-arrays, misc-definitions-in-headers)
namespace coppice {
namespace {

// A primitive: replaces each byte, which is below 16, by that byte of the table. The table repeats every 16 bytes.
inline Ints look_up(Ints table, Ints indices);

constexpr int kEachByte = 0x01010101;

COPPICE_INLINE Ints load_part(const void* line, ptrdiff_t part) {
  return load<Ints>(static_cast<const std::byte*>(line) + part % kParts * static_cast<ptrdiff_t>(sizeof(Ints)));
}

COPPICE_INLINE Floats load_half_part(const uint16_t* line, ptrdiff_t part) {
  return load_halves(line + part % kParts * kLanes);
}

// The codes of four columns from `col`, as they are stored.
template <class Block>
COPPICE_INLINE Ints stored_codes(const Block& block, ptrdiff_t part, int col) {
  constexpr int kHighBits = Block::kBits - 4;
  const Ints low = load_part(block.codes[col / 8], part) >> (col & 4) & 15 * kEachByte;
  if constexpr (kHighBits == 0) {
    return low;
  } else {
    const int bit = col / 4 * kHighBits;
    const Ints line = load_part(block.codes[kNibbleLines + bit / 8], part);
    const Ints moved = bit % 8 <= 4 ? line << (4 - bit % 8) : line >> (bit % 8 - 4);
    return low | (moved & (((1 << kHighBits) - 1) << 4) * kEachByte);
  }
}

COPPICE_INLINE Ints stored_codes(const Q8CentredBlock& block, ptrdiff_t part, int col) {
  return load_part(block.codes[col / 4], part);
}

// Each byte's level plus Block::kCentre, and the most that this can be.
template <class Block>
COPPICE_INLINE Ints unsigned_levels(const Block& block, ptrdiff_t part, int col) {
  return stored_codes(block, part, col);
}

template <class Block>
constexpr int kLargestLevel = (1 << Block::kBits) - 1;

template <class Levels, int... Lane>
COPPICE_INLINE Ints table_of(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Ints{static_cast<int32_t>((Lane % 4 < 2 ? Levels::kFirst : Levels::kSecond) >> (Lane % 2 * 32))...};
}

template <class Levels>
COPPICE_INLINE Ints unsigned_levels(const TableBlock<Levels>& block, ptrdiff_t part, int col) {
  const Ints codes = stored_codes(block, part, col);
  return std::is_same_v<Levels, EvenLevels> ? codes : look_up(table_of<Levels>(AllLanes{}), codes);
}

template <class Levels>
constexpr int kLargestLevel<TableBlock<Levels>> = Levels::kLargest;

// What a group's levels are multiplied by, besides any row scale.
template <class Block>
COPPICE_INLINE Floats group_scales(const Block& block, ptrdiff_t part, int group) {
  return load_half_part(block.scales[group], part);
}

template <int Bits>
COPPICE_INLINE Floats group_scales(const FactorBlock<Bits>& block, ptrdiff_t part, int group) {
  return to_floats(load_part(block.scales, part) << (24 - 8 * group) >> 24) * load_half_part(block.factors, part);
}

COPPICE_INLINE Floats group_scales(const Q5Block& block, ptrdiff_t part, int group) {
  return to_floats((load_part(block.groups, part) >> (16 * group) & 0xFF) << 3);
}

// In a lane's two 16-bit halves, each group's scale times how far its zero point lies above the centre.
COPPICE_INLINE Ints zero_offsets(const Q5Block& block, ptrdiff_t part) {
  const auto groups = Shorts(load_part(block.groups, part));
  return Ints((groups & 0xFF) * ((groups >> 8 & 0xFF) - 8 * Q5Block::kCentre));
}

}  // namespace
}  // namespace coppice
// NOLINTEND(modernize-avoid-c-arrays, misc-definitions-in-headers)
