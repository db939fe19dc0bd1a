#pragma once

#include "cli/line_editor.h"

namespace coppice::cli {

// Reads lines from stdin: with editing and saved history on a terminal, and plainly from a pipe.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& history_file);

  bool interactive() const { return editor_ != nullptr; }

  // The next line without its ending, or nothing at the end of input. On a terminal it includes all the lines of a
  // paste, and Ctrl-C throws kCancelled.
  std::optional<std::string> read(const char* prompt);

 private:
  std::unique_ptr<LineEditor> editor_;
};

}  // namespace coppice::cli
