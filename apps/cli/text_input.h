#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace coppice::cli {

constexpr size_t kMaxInputBytes = size_t{64} << 20;
constexpr std::string_view kByteOrderMark = "\uFEFF";

// Drops a byte order mark. Throws kInvalidArgument, naming `origin`, for anything but UTF-8 text.
std::string checked_text(std::string bytes, std::string_view origin);
// Turns each CR LF and each lone CR into LF, so that a text means the same wherever it was saved.
std::string with_plain_line_ends(std::string_view text);

// Checked, and with plain line ends. Refuses more than kMaxInputBytes.
std::string read_text_file(const std::string& path);

// Throws kInvalidArgument, naming `origin` and the line, unless `text` is UTF-8.
void require_utf8(std::string_view text, std::string_view origin);

bool is_blank(std::string_view text);

// The parts between any of these characters, without those that are empty.
std::vector<std::string> split_text(std::string_view text, std::string_view separators);

}  // namespace coppice::cli
