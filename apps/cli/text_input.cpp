#include "cli/text_input.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/utf16.h"
#include "text/tokenizer/unicode.h"

namespace coppice::cli {

std::string checked_text(std::string bytes, std::string_view origin) {
  refuse_utf16(bytes, origin);
  require_utf8(bytes, origin);
  if (bytes.find('\0') != std::string::npos) {
    fail(ErrorKind::kInvalidArgument, "{} is not UTF-8 text: it has zero bytes, as UTF-16 does: save it as UTF-8",
         origin);
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) != "\r\n") plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

std::string read_text_file(const std::string& path) {
  return with_plain_line_ends(checked_text(read_file(path, kMaxInputBytes), path));
}

void require_utf8(std::string_view text, std::string_view origin) {
  const size_t valid = valid_utf8_prefix(text);
  if (valid == text.size()) return;
  fail(ErrorKind::kInvalidArgument, "{} is not UTF-8: line {} has the byte 0x{:02X}", origin,
       std::count(text.begin(), text.begin() + valid, '\n') + 1, static_cast<uint8_t>(text[valid]));
}

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }

std::vector<std::string> split_text(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; (start = text.find_first_not_of(separators, start)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += parts.back().size();
  }
  return parts;
}

}  // namespace coppice::cli
