#pragma once

#include <sys/sysctl.h>

#include <string>

namespace coppice {

// All zeros if this release of macOS has no such name.
template <class Value>
Value read_sysctl(const std::string& name) {
  Value value{};
  size_t size = sizeof value;
  return ::sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : Value{};
}

}  // namespace coppice
