#pragma once

#include <random>
#include <vector>

#include "backend/backend.h"

namespace coppice::checkup {

// Random arrays in a backend's memory, which last as long as this does. The same calls give every backend the same.
class TestData {
 public:
  explicit TestData(Backend& backend) : backend_(backend) {}

  template <class T>
  DevicePtr<T> room(size_t count) {
    return buffers_.emplace_back(backend_.allocate(count * sizeof(T))).template as<T>();
  }
  template <class T>
  DevicePtr<T> copy_of(const std::vector<T>& values) {
    const DevicePtr<T> memory = room<T>(values.size());
    backend_.write<T>(values, memory);
    return memory;
  }
  DevicePtr<float> normal(size_t count, float deviation = 1, float mean = 0) {
    return copy_of(host_normal(count, deviation, mean));
  }
  std::vector<std::byte> host_tiles(const MatrixLayout& layout);
  Matrix matrix(const MatrixLayout& layout) { return {layout, copy_of(host_tiles(layout)), {}}; }
  DevicePtr<float> signs(size_t count);

  std::vector<float> read(DevicePtr<const float> values, size_t count) const {
    const auto viewed = backend_.view(values, count);
    return {viewed.begin(), viewed.end()};
  }

 private:
  std::vector<float> host_normal(size_t count, float deviation, float mean);

  Backend& backend_;
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  std::vector<Buffer> buffers_;
};

}  // namespace coppice::checkup
