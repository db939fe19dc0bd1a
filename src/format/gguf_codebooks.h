#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace coppice {

// The IQ1, IQ2 and IQ3 types store a run of weights as the index of a point in a codebook that the format fixes.
// A point has one digit for each weight of the run, which chooses among the type's levels.
using Codebook = std::vector<std::array<uint8_t, 8>>;

struct GgufCodebooks {
  // Eight digits from 0 to 2.
  Codebook iq1;      // 2,048 points.
  Codebook iq2_xxs;  // 256
  Codebook iq2_xs;   // 512
  Codebook iq2_s;    // 1,024
  // Four digits from 0 to 7.
  Codebook iq3_xxs;  // 256
  Codebook iq3_s;    // 512
};

const GgufCodebooks& gguf_codebooks();

}  // namespace coppice
