#pragma once

#include <cstddef>
#include <span>

#include "format/matrix.h"

namespace coppice {

// For a tile whose values another tool has quantised: the levels, bias + scale * code, that each group's lie on.
// They are empty for plain floats, whose levels are searched for.
struct KnownLevels {
  std::span<const float> scales;  // [rows][groups]
  std::span<const float> biases;
};

constexpr bool has_zero_points(Encoding encoding) { return encoding == Encoding::kQ4 || encoding == Encoding::kQ5; }

// Each encodes one tile from 16 rows of equal length, a multiple of 64, that lie one after another in `rows`.
void encode_zero_point_tile(Encoding encoding, std::span<const float> rows, const KnownLevels& known, std::byte* tile);
void encode_q8_tile(std::span<const float> rows, std::byte* tile);
void encode_f16_tile(std::span<const float> rows, std::byte* tile);

}  // namespace coppice
