#pragma once

#include <string>
#include <string_view>

#include "base/platform.h"

namespace coppice {

// A variable that is set but empty counts as unset.
inline std::string environment_variable(const char* name, std::string_view fallback = {}) {
  const std::string value = platform::variable(name);
  return value.empty() ? std::string(fallback) : value;
}

}  // namespace coppice
