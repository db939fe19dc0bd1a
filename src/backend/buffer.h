#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

namespace coppice {

// An address in a backend's memory. Callers may offset it and pass it on; only the backend may follow it.
template <class T>
struct DevicePtr {
  T* address = nullptr;

  DevicePtr operator+(size_t count) const { return {address + count}; }
  template <class Other>
  DevicePtr<Other> as() const {
    return {reinterpret_cast<Other*>(address)};
  }
  explicit operator bool() const { return address != nullptr; }
  operator DevicePtr<const T>() const  // NOLINT(google-explicit-constructor): converts as a pointer does.
      requires(!std::is_const_v<T>) {
    return {address};
  }
};

// Shares ownership of a piece of a backend's memory. The backend must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<std::byte> memory, size_t size) : memory_(std::move(memory)), size_(size) {}

  size_t size() const { return size_; }

  template <class T>
  DevicePtr<T> as(size_t byte_offset = 0) const {
    return {reinterpret_cast<T*>(memory_.get() + byte_offset)};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

}  // namespace coppice
