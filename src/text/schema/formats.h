#pragma once

#include <string>
#include <string_view>

namespace coppice {

// The regular expression for strings of a JSON Schema `format`, or an empty one if the format is not known.
std::string format_pattern(std::string_view format);

}  // namespace coppice
