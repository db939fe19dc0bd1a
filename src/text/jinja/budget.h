#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/error.h"
#include "text/jinja/limits.h"

namespace coppice::jinja {

// Stops the render with an error of kind kInvalidArgument. The evaluator adds the line.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Counts this thread's work and live memory for as long as it exists. It is ambient so that no operation on a value
// can forget to pay: every container allocates through Metered. With no Budget in force, nothing is counted.
// Passing a limit throws an error of kind kOutOfMemory.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void spend(uint64_t steps = 1);
  // Pays for copying or comparing `bytes` at memcpy's pace.
  static void spend_bytes(size_t bytes) { spend(1 + bytes / 128); }
  static void acquire(size_t bytes);
  static void release(size_t bytes);

 private:
  Limits limits_;
  uint64_t steps_ = 0;
  size_t memory_ = 0;
  Budget* outer_;
};

template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class U>
  Metered(const Metered<U>& /*other*/) {}  // NOLINT(google-explicit-constructor): allocators convert implicitly.

  T* allocate(size_t count) {
    Budget::acquire(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* pointer, size_t count) {
    Budget::release(count * sizeof(T));
    std::allocator<T>().deallocate(pointer, count);
  }
  bool operator==(const Metered&) const = default;
};

template <class T>
using Vector = std::vector<T, Metered<T>>;

template <class T>
std::shared_ptr<T> share(T object) {
  return std::allocate_shared<T>(Metered<T>(), std::move(object));
}

}  // namespace coppice::jinja
