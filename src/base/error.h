#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace coppice {

enum class ErrorKind {
  kInvalidArgument,  // The caller's request, option or text is wrong.
  kCorrupt,          // A file is cut, damaged or contradicts itself.
  kUnsupported,      // Well-formed, but uses something we do not implement.
  kNotFound,
  kContextLength,
  kOutOfMemory,
  kIo,
  kNetwork,
  kBusy,  // Another process holds what we need.
  kCancelled,
};

// What the library throws for anything that is not its own mistake. The message names the file, field or value.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] inline void throw_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace coppice
