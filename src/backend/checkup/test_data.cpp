#include "backend/checkup/test_data.h"

#include <cmath>

namespace coppice::checkup {

std::vector<float> TestData::host_normal(size_t count, float deviation, float mean) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random_);
  return values;
}

std::vector<std::byte> TestData::host_tiles(const MatrixLayout& layout) {
  std::vector<std::byte> tiles(layout.bytes());
  const float deviation = 1 / std::sqrt(static_cast<float>(layout.cols));
  pack_rows(layout, host_normal(static_cast<size_t>(layout.rows) * layout.cols, deviation, 0), tiles);
  return tiles;
}

DevicePtr<float> TestData::signs(size_t count) {
  std::vector<float> values = host_normal(count, 1, 0);
  for (float& value : values) value = std::copysign(1.0F, value);
  return copy_of(values);
}

}  // namespace coppice::checkup
