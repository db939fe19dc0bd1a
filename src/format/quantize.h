#pragma once

#include <cstddef>
#include <span>

namespace coppice {

// Each encodes one tile from 16 rows of equal length, a multiple of 64, that lie one after another in `rows`.
void encode_q4_tile(std::span<const float> rows, std::byte* tile);
void encode_q8_tile(std::span<const float> rows, std::byte* tile);
void encode_f16_tile(std::span<const float> rows, std::byte* tile);

}  // namespace coppice
