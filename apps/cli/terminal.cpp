#include "cli/terminal.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/environment.h"
#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice::cli {
namespace {

std::atomic<bool> interrupt_seen;

void record_interrupt(int /*signal*/) { interrupt_seen = true; }

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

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
  if (!write_all(STDOUT_FILENO, to_terminal ? printable(text) : text)) {
    fail(ErrorKind::kIo, "cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void print_json(const Json& json) { print(json_text(json) + "\n"); }

void note(std::string_view line) { write_all(STDERR_FILENO, printable(line) + "\n"); }

void note_faintly(std::string_view text) {
  const bool faint = is_terminal(stderr) && environment_variable("NO_COLOR").empty();
  write_all(STDERR_FILENO, faint ? "\033[2m" + printable(text) + "\033[22m" : printable(text));
}

InterruptScope::InterruptScope() {
  interrupt_seen = false;
  struct sigaction action {};
  action.sa_handler = record_interrupt;
  action.sa_flags = SA_RESETHAND;
  ::sigaction(SIGINT, &action, &previous_);
}

InterruptScope::~InterruptScope() { ::sigaction(SIGINT, &previous_, nullptr); }

bool InterruptScope::interrupted() const { return interrupt_seen; }

}  // namespace coppice::cli
