#pragma once

#include <cstdint>
#include <string>

namespace coppice {

// Bytes, from a number and a binary unit: 2G, 1.5GiB and 1536mb are all read. Throws kInvalidArgument, naming `option`.
uint64_t parse_size(const std::string& text, const char* option);

}  // namespace coppice
