#pragma once

#include "format/quantize.h"

// The encodings that have no bias or zero point: a weight is a scale times one of a fixed set of levels.
namespace coppice {

constexpr bool is_centred(Encoding encoding) {
  return encoding == Encoding::kQ6 || encoding == Encoding::kQ8S || encoding == Encoding::kQ4G16 ||
         encoding >= Encoding::kQ4S;
}

// Encodes one tile, as those in quantize.h do. Values that already lie on the levels stay on them, known or not.
void encode_centred_tile(Encoding encoding, std::span<const float> rows, const KnownLevels& known, std::byte* tile);

// Whether nearly all groups of 32 lie on the levels of q4s, to the precision of BF16. The weights of a checkpoint that
// was trained for Q4_0 do. Groups of zeros do not count.
bool lies_on_q4s_levels(std::span<const float> values);

}  // namespace coppice
