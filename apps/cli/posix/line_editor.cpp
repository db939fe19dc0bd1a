#include "cli/line_editor.h"

#include <fcntl.h>
#include <histedit.h>
#include <langinfo.h>
#include <sys/file.h>
#include <unistd.h>

#include <clocale>
#include <new>

#include "base/error.h"
#include "base/finally.h"
#include "cli/posix/paste.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr int kHistoryLines = 1000;
constexpr size_t kLongestHistoryLine = 16 << 10;

using HistoryList = std::unique_ptr<History, decltype(&history_end)>;

HistoryList load_history(const std::filesystem::path& file) {
  HistoryList list(history_init(), history_end);
  if (!list) throw std::bad_alloc();
  HistEvent event;
  history(list.get(), &event, H_SETSIZE, kHistoryLines);
  history(list.get(), &event, H_SETUNIQUE, 1);
  history(list.get(), &event, H_LOAD, file.c_str());
  return list;
}

// Adds to the file as it is now, since other chats write it too. A store that cannot be written only loses the history.
void save_in_history(const std::filesystem::path& file, const std::string& line) {
  const int descriptor = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) return;
  const Finally unlock([&] { ::close(descriptor); });
  ::flock(descriptor, LOCK_EX);
  const HistoryList list = load_history(file);
  HistEvent event;
  history(list.get(), &event, H_ENTER, line.c_str());
  history(list.get(), &event, H_SAVE, file.c_str());
}

// libedit drops what the locale cannot spell, and containers often set no locale.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

class Editor final : public LineEditor {
 public:
  explicit Editor(std::filesystem::path history_file)
      : history_file_(std::move(history_file)),
        history_(load_history(history_file_)),
        // It draws on stderr, so that stdout carries only replies.
        line_(el_init("coppice", stdin, stderr, stderr), el_end) {
    if (!line_) throw std::bad_alloc();
    el_set(line_.get(), EL_CLIENTDATA, this);
    el_set(line_.get(), EL_PROMPT, &Editor::prompt_of);
    el_set(line_.get(), EL_EDITOR, "emacs");
    el_set(line_.get(), EL_SIGNAL, 1);
    el_set(line_.get(), EL_HIST, history, history_.get());
    // While a line is edited Ctrl-C is a key. As a signal it is lost if it comes between two of libedit's reads.
    el_set(line_.get(), EL_SETTY, "-d", "-intr", nullptr);
    el_set(line_.get(), EL_ADDFN, "drop-line", "Drop the line", &Editor::drop_line);
    el_set(line_.get(), EL_BIND, "^C", "drop-line", nullptr);
    el_source(line_.get(), nullptr);
    bind_paste_keys(line_.get());
  }

  std::optional<std::string> read(const char* prompt) override {
    prompt_ = prompt;
    dropped_ = false;
    int count = 0;
    const BracketedPaste pastes_are_marked;
    const char* typed = el_gets(line_.get(), &count);
    if (typed == nullptr || dropped_) {
      note("");
      if (dropped_) fail(ErrorKind::kCancelled, "interrupted");
      return std::nullopt;
    }
    std::string line = typed;
    line.resize(line.find_last_not_of('\n') + 1);
    if (!is_blank(line) && line.size() <= kLongestHistoryLine) remember(line);
    return line;
  }

 private:
  static Editor& owner_of(EditLine* line) {
    void* editor = nullptr;
    el_get(line, EL_CLIENTDATA, &editor);
    return *static_cast<Editor*>(editor);
  }

  static char* prompt_of(EditLine* line) { return owner_of(line).prompt_.data(); }

  static unsigned char drop_line(EditLine* line, int /*key*/) {
    owner_of(line).dropped_ = true;
    return CC_EOF;
  }

  void remember(const std::string& line) {
    HistEvent event;
    history(history_.get(), &event, H_ENTER, line.c_str());
    save_in_history(history_file_, line);
  }

  std::filesystem::path history_file_;
  std::string prompt_;
  bool dropped_ = false;
  HistoryList history_;
  std::unique_ptr<EditLine, decltype(&el_end)> line_;
};

}  // namespace

std::unique_ptr<LineEditor> LineEditor::open(const std::filesystem::path& history_file) {
  use_utf8_locale();
  return std::make_unique<Editor>(history_file);
}

}  // namespace coppice::cli
