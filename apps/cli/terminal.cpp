#include "cli/terminal.h"

#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/environment.h"
#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice::cli {

std::string printable(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const auto [point, size] = character_at(text, at);
    const bool harmless = point == '\n' || point == '\t' || (point >= 0x20 && point < 0x7F) || point >= 0xA0;
    // A carriage return is usually half of a line ending, and needs no stand-in.
    if (point != '\r') out += harmless ? text.substr(at, size) : "\uFFFD";
    at += size;
  }
  return out;
}

void print(std::string_view text) {
  static const bool to_terminal = is_terminal(stdout);
  if (!console::write(stdout, to_terminal ? printable(text) : text)) {
    fail(ErrorKind::kIo, "cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void print_json(const Json& json) { print(json_text(json) + "\n"); }

void note(std::string_view line) { console::write(stderr, printable(line) + "\n"); }

void note_faintly(std::string_view text) {
  const bool faint = is_terminal(stderr) && environment_variable("NO_COLOR").empty();
  console::write(stderr, faint ? "\033[2m" + printable(text) + "\033[22m" : printable(text));
}

}  // namespace coppice::cli
