#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace coppice {

// A variable that is set but empty counts as unset.
inline std::string environment_variable(const char* name, std::string_view fallback = {}) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : fallback);
}

}  // namespace coppice
