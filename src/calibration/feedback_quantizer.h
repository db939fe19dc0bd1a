#pragma once

#include <cstddef>
#include <span>

#include "calibration/input_statistics.h"
#include "format/matrix.h"

namespace coppice {

// As pack_rows, for a rotated q4 layout, but with each column's rounding error made up for by those rounded after it.
// A hundred rows or more at a time make good use of the linear algebra.
void pack_rows_with_feedback(const MatrixLayout& layout, const ErrorCost& cost, std::span<const float> values,
                             std::span<std::byte> tiles);

}  // namespace coppice
