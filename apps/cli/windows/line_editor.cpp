#include "cli/line_editor.h"

#include "base/error.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr std::chrono::milliseconds kLongestGapInPaste{10};

// The console does the editing, and keeps a history while its window is open.
class ConsoleEditor final : public LineEditor {
 public:
  std::optional<std::string> read(const char* prompt) override {
    const InterruptScope ctrl_c;
    console::write(stderr, prompt);
    std::string line;
    bool was_cut = false;
    // A line break with more text already waiting behind it is part of a paste.
    do {
      const std::string more = console::read_input();
      line += more;
      was_cut = more.empty();
    } while (!was_cut && console::input_is_ready(kLongestGapInPaste));
    if (was_cut && ctrl_c.interrupted()) {
      note("");
      fail(ErrorKind::kCancelled, "interrupted");
    }
    return line.empty() ? std::nullopt : std::optional(with_plain_line_ends(line));
  }
};

}  // namespace

std::unique_ptr<LineEditor> LineEditor::open(const std::filesystem::path& /*history_file*/) {
  return std::make_unique<ConsoleEditor>();
}

}  // namespace coppice::cli
