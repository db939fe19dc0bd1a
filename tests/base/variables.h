#pragma once

#include <cstdlib>
#include <string>

namespace coppice {

// An empty value counts as unset.
inline void set_variable(const char* name, const std::string& value) {
#ifdef _WIN32
  ::_putenv_s(name, value.c_str());
#else
  ::setenv(name, value.c_str(), 1);
#endif
}

}  // namespace coppice
