#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace coppice {

// In binary units, such as "1.50 GiB".
std::string format_size(uint64_t bytes);

// The whole text as std::from_chars would read it, in any locale. libc++ has that function only from version 20.
std::optional<double> parse_double(std::string_view text);

}  // namespace coppice
