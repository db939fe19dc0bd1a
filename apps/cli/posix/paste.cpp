#include "cli/posix/paste.h"

#include <array>
#include <cstdio>
#include <string>
#include <string_view>

#include "base/console.h"
#include "base/environment.h"

namespace coppice::cli {
namespace {

constexpr const char* kPasteStart = "\033[200~";
constexpr std::wstring_view kPasteEnd = L"\033[201~";
// No keyboard sends this. libedit has no call that ends a line, only a command that a key can be bound to.
constexpr const char* kSendLineKey = "\033[999~";
constexpr std::chrono::milliseconds kLongestGapInPaste{10};

void insert_pasted(EditLine* editor, std::wstring_view pasted) {
  std::wstring text;
  for (size_t at = 0; at < pasted.size(); ++at) {
    if (pasted.substr(at, 2) == L"\r\n" || pasted[at] == L'\0') continue;
    text += pasted[at] == L'\r' ? L'\n' : pasted[at];
  }
  el_winsertstr(editor, text.c_str());
}

unsigned char read_marked_paste(EditLine* editor, int /*key*/) {
  std::wstring text;
  for (wchar_t next = 0; !text.ends_with(kPasteEnd) && el_wgetc(editor, &next) == 1;) text += next;
  if (text.ends_with(kPasteEnd)) text.resize(text.size() - kPasteEnd.size());
  insert_pasted(editor, text);
  return CC_REFRESH;
}

bool is_line_break(wchar_t key) { return key == L'\r' || key == L'\n'; }

unsigned char read_after_line_break(EditLine* editor, int key) {
  std::wstring text(1, static_cast<wchar_t>(key));
  std::array<wchar_t, 2> command{};  // A key that is not text ends the paste, and is then obeyed.
  for (wchar_t next = 0;
       command[0] == 0 && console::input_is_ready(kLongestGapInPaste) && el_wgetc(editor, &next) == 1;) {
    if (next >= L' ' || next == L'\t' || is_line_break(next)) {
      text += next;
    } else {
      command[0] = next;
    }
  }
  const bool ends_line = is_line_break(text.back());
  while (!text.empty() && is_line_break(text.back())) text.pop_back();
  insert_pasted(editor, text);
  if (ends_line) el_push(editor, kSendLineKey);
  if (command[0] != 0) el_wpush(editor, command.data());
  return CC_REFRESH;
}

void write_to_terminal(const char* sequence) {
  if (environment_variable("TERM", "dumb") != "dumb") std::fputs(sequence, stderr);
}

}  // namespace

void bind_paste_keys(EditLine* editor) {
  el_set(editor, EL_SETTY, "-d", "-inlcr", "-icrnl", nullptr);  // Or CR LF would arrive as two line breaks.
  el_set(editor, EL_ADDFN, "marked-paste", "Insert pasted text", &read_marked_paste);
  el_set(editor, EL_ADDFN, "send-or-paste", "Send the line, unless more is being pasted", &read_after_line_break);
  el_set(editor, EL_BIND, kPasteStart, "marked-paste", nullptr);
  el_set(editor, EL_BIND, kSendLineKey, "ed-newline", nullptr);
  for (const char* key : {"^M", "^J"}) el_set(editor, EL_BIND, key, "send-or-paste", nullptr);
}

BracketedPaste::BracketedPaste() { write_to_terminal("\033[?2004h"); }

BracketedPaste::~BracketedPaste() { write_to_terminal("\033[?2004l"); }

}  // namespace coppice::cli
