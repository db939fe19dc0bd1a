#pragma once

#include <cstdint>
#include <string>

namespace coppice {

// In binary units, such as "1.50 GiB".
std::string format_size(uint64_t bytes);

}  // namespace coppice
