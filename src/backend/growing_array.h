#pragma once

#include <bit>
#include <span>

#include "backend/backend.h"

namespace coppice {

// An array in backend memory that is reused from pass to pass, so that a steady state allocates nothing.
template <class T>
class GrowingArray {
 public:
  // Growing discards the contents.
  DevicePtr<T> reserve(Backend& backend, size_t count) {
    if (buffer_.size() < count * sizeof(T)) {
      buffer_ = {};
      buffer_ = backend.allocate(round_up(count, std::bit_floor(count) / 8 + 1) * sizeof(T));
    }
    return data();
  }

  // Growing keeps the first `kept` values. For floats only.
  DevicePtr<T> extend(Backend& backend, size_t kept, size_t count) {
    const Buffer old = buffer_;
    if (reserve(backend, count).address != old.template as<T>().address && kept > 0) {
      backend.copy(old.template as<const T>(), kept, data());
    }
    return data();
  }

  DevicePtr<T> assign(Backend& backend, std::span<const T> values) {
    backend.write(values, reserve(backend, values.size()));
    return data();
  }

  DevicePtr<T> data() const { return buffer_.template as<T>(); }

 private:
  Buffer buffer_;
};

}  // namespace coppice
