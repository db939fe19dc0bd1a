#pragma once

#include <span>

#include "format/coded_values.h"

namespace coppice {

constexpr int kNarrowBits = 4;
constexpr int kNarrowGroup = 32;

// Rounds whole groups to 16 even levels around zero. It suits weights that already have only a few magnitudes in each
// group. A group with a value that is not finite gets a scale that is not.
CodedValues narrow_codes(std::span<const float> values);

}  // namespace coppice
