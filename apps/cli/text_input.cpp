#include "cli/text_input.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer/unicode.h"

namespace coppice::cli {
namespace {

std::string checked_text(std::string bytes, std::string_view origin) {
  require_utf8(bytes, origin);
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

}  // namespace

std::string read_text_file(const std::string& path) { return checked_text(read_file(path, kMaxInputBytes), path); }

// Not by way of /dev/stdin, which cannot be opened for a socket and would rewind a file.
std::string read_standard_input() {
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > kMaxInputBytes) {
      fail(ErrorKind::kInvalidArgument, "standard input is larger than the limit of {} bytes", kMaxInputBytes);
    }
  }
  if (std::ferror(stdin) != 0) fail(ErrorKind::kIo, "cannot read standard input");
  return checked_text(std::move(bytes), "standard input");
}

void require_utf8(std::string_view text, std::string_view origin) {
  const size_t valid = valid_utf8_prefix(text);
  if (valid == text.size()) return;
  fail(ErrorKind::kInvalidArgument, "{} is not UTF-8: line {} has the byte 0x{:02X}", origin,
       std::count(text.begin(), text.begin() + valid, '\n') + 1, static_cast<uint8_t>(text[valid]));
}

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }

}  // namespace coppice::cli
