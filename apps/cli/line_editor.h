#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace coppice::cli {

// Lines from a terminal. The folders posix/ and windows/ each implement it.
class LineEditor {
 public:
  static std::unique_ptr<LineEditor> open(const std::filesystem::path& history_file);
  virtual ~LineEditor() = default;

  // The next line, with all the lines of a paste, or nothing at the end of input. Ctrl-C throws kCancelled.
  virtual std::optional<std::string> read(const char* prompt) = 0;
};

}  // namespace coppice::cli
