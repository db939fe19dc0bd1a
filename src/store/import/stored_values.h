#pragma once

#include <optional>

#include "format/coded_values.h"
#include "format/matrix.h"

// The last step of a conversion job. A value that cannot be stored is kCorrupt.
namespace coppice {

// As whole tiles of the matrix, or without one as f32.
void store_floats(const std::optional<MatrixLayout>& matrix, std::span<const float> values, std::span<std::byte> out);
// The layout's groups must divide those of the values.
void store_codes(const MatrixLayout& layout, const CodedValues& values, std::span<std::byte> out);

}  // namespace coppice
