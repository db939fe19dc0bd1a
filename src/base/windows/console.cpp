#include "base/console.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/error.h"
#include "base/system.h"
#include "base/windows/win32.h"
// It needs windows.h.
#include <shellapi.h>

namespace coppice::console {
namespace {

constexpr DWORD kChunkBytes = 65536;
constexpr DWORD kChunkLetters = 8192;
constexpr wchar_t kCtrlZ = 0x1A;

std::atomic<bool> interrupt_seen;

HANDLE handle_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(::_get_osfhandle(::_fileno(stream))); }

BOOL WINAPI record_interrupt(DWORD event) { return event == CTRL_C_EVENT && !interrupt_seen.exchange(true); }

bool has_typed_keys(HANDLE console) {
  std::vector<INPUT_RECORD> events(64);
  DWORD count = 0;
  ::PeekConsoleInputW(console, events.data(), static_cast<DWORD>(events.size()), &count);
  events.resize(count);
  return std::ranges::any_of(events, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown && event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

bool has_input() {
  HANDLE input = handle_of(stdin);
  if (is_terminal(stdin)) return has_typed_keys(input);
  DWORD waiting = 0;
  return ::GetFileType(input) != FILE_TYPE_PIPE || !::PeekNamedPipe(input, nullptr, 0, nullptr, &waiting, nullptr) ||
         waiting > 0;
}

// The console edits a line, and keeps a history, itself.
std::string read_typed_line() {
  std::wstring line;
  while (!line.ends_with(L'\n')) {
    std::wstring more(kChunkLetters, L'\0');
    DWORD count = 0;
    if (!::ReadConsoleW(handle_of(stdin), more.data(), kChunkLetters, &count, nullptr) || count == 0) {
      ::Sleep(100);  // After Ctrl-C, its handler runs on another thread.
      return {};
    }
    line.append(more, 0, count);
  }
  return line.starts_with(kCtrlZ) ? "" : win32::narrow(line);
}

}  // namespace

const char* const kEndOfInputKeys = "Ctrl-Z and Enter";

std::vector<std::string> start(int /*argc*/, char** /*argv*/) {
  ::SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);  // Never the working folder.
  for (std::FILE* stream : {stdin, stdout, stderr}) ::_setmode(::_fileno(stream), _O_BINARY);
  for (std::FILE* stream : {stdout, stderr}) {
    DWORD mode = 0;
    if (::GetConsoleMode(handle_of(stream), &mode))
      ::SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  int count = 0;
  wchar_t** words = ::CommandLineToArgvW(::GetCommandLineW(), &count);
  std::vector<std::string> arguments(count);
  std::transform(words, words + count, arguments.begin(), win32::narrow);
  ::LocalFree(words);
  return arguments;
}

// _isatty would take NUL for one.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(stream), &mode);
}

bool write(std::FILE* stream, std::string_view text) {
  if (!is_terminal(stream))
    return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
  const std::wstring letters = win32::wide(text);
  DWORD count = 0;
  errno = EIO;
  return letters.empty() ||
         ::WriteConsoleW(handle_of(stream), letters.data(), static_cast<DWORD>(letters.size()), &count, nullptr);
}

// An unnamed pipe cannot be waited for.
bool input_is_ready(std::chrono::milliseconds patience) {
  for (const Stopwatch waited; !has_input(); ::Sleep(1)) {
    if (1000 * waited.seconds() >= static_cast<double>(patience.count())) return false;
  }
  return true;
}

std::string read_input() {
  if (is_terminal(stdin)) return read_typed_line();
  std::string bytes(kChunkBytes, '\0');
  DWORD count = 0;
  while (::ReadFile(handle_of(stdin), bytes.data(), kChunkBytes, &count, nullptr)) {
    // A pipe that is still open passes on a write of nothing, which is not its end.
    if (count > 0 || !::PeekNamedPipe(handle_of(stdin), nullptr, 0, nullptr, nullptr, nullptr))
      return bytes.substr(0, count);
  }
  const DWORD error = ::GetLastError();
  if (error == ERROR_BROKEN_PIPE || error == ERROR_HANDLE_EOF || error == ERROR_INVALID_HANDLE) return {};
  fail(ErrorKind::kIo, "cannot read standard input: {}", win32::last_error().message());
}

void record_interrupts() {
  interrupt_seen = false;
  ::SetConsoleCtrlHandler(record_interrupt, TRUE);
}

void stop_recording_interrupts() { ::SetConsoleCtrlHandler(record_interrupt, FALSE); }
bool was_interrupted() { return interrupt_seen; }

void open_in_browser(const std::string& url) {
  ::ShellExecuteW(nullptr, L"open", win32::wide(url).c_str(), nullptr, nullptr, SW_SHOWNORMAL);
}

}  // namespace coppice::console
