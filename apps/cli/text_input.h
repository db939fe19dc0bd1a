#pragma once

#include <string>
#include <string_view>

namespace coppice::cli {

constexpr size_t kMaxInputBytes = size_t{64} << 20;

// Both refuse more than kMaxInputBytes and anything but UTF-8, and drop a byte order mark.
std::string read_text_file(const std::string& path);
std::string read_standard_input();

// Throws kInvalidArgument, naming `origin` and the line, unless `text` is UTF-8.
void require_utf8(std::string_view text, std::string_view origin);

bool is_blank(std::string_view text);

}  // namespace coppice::cli
