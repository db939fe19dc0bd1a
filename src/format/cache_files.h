#pragma once

#include <string>
#include <string_view>

// Small files that only save time, in "coppice" in the user's cache folder. One that cannot be read or written is made
// again, so nothing here throws.
namespace coppice {

std::string read_cached(const std::string& name);  // Empty if it is missing or damaged.
void write_cached(const std::string& name, std::string_view contents);

}  // namespace coppice
