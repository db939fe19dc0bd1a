#include "cli/line_reader.h"

#include "base/error.h"
#include "base/utf16.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

std::optional<std::string> read_piped_line() {
  std::string line;
  for (int byte = std::getchar(); byte != EOF; byte = std::getchar()) {
    line += static_cast<char>(byte);
    if (byte == '\n') break;
    if (line.size() > kMaxInputBytes) {
      fail(ErrorKind::kInvalidArgument, "a line of input is longer than the limit of {} bytes", kMaxInputBytes);
    }
  }
  refuse_utf16(line, "standard input");
  return line.empty() ? std::nullopt : std::optional(std::move(line));
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& history_file) {
  if (is_terminal(stdin) && is_terminal(stderr)) editor_ = LineEditor::open(history_file);
}

std::optional<std::string> LineReader::read(const char* prompt) {
  std::optional<std::string> line = editor_ ? editor_->read(prompt) : read_piped_line();
  if (line && line->ends_with('\n')) line->pop_back();
  if (line && line->ends_with('\r')) line->pop_back();
  return line;
}

}  // namespace coppice::cli
