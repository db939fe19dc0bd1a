#pragma once

#include <string>
#include <string_view>

namespace coppice {

// Changes only ASCII letters, whatever the locale.
inline std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace coppice
