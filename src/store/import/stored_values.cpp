#include "store/import/stored_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "format/affine.h"

namespace coppice {

void store_floats(const std::optional<MatrixLayout>& matrix, std::span<const float> values, std::span<std::byte> out) {
  if (matrix) return pack_rows(*matrix, values, out);
  if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::kCorrupt, "a weight is not finite");
  }
  std::memcpy(out.data(), values.data(), out.size());
}

void store_codes(const MatrixLayout& layout, const CodedValues& values, std::span<std::byte> out) {
  const size_t repeats = values.group / group_cols(layout.encoding);
  std::vector<float> scales;
  std::vector<float> biases;
  for (size_t group = 0; group < values.scales.size(); ++group) {
    scales.insert(scales.end(), repeats, values.scales[group]);
    biases.insert(biases.end(), repeats, values.biases[group]);
  }
  pack_codes(layout, {values.codes, scales, biases}, out);
}

}  // namespace coppice
