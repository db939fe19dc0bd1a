#include "base/console.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/posix/parts.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace coppice::console {
namespace {

constexpr int kPollForEver = -1;

std::atomic<bool> interrupt_seen;
struct sigaction before_recording;

bool poll_input(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return ::poll(&input, 1, milliseconds) > 0;
}

}  // namespace

const char* const kEndOfInputKeys = "Ctrl-D";

std::vector<std::string> start(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the file size limit then fails with an error that names the file.
  return {argv, argv + argc};
}

bool is_terminal(std::FILE* stream) { return ::isatty(fileno(stream)) != 0; }

bool write(std::FILE* stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(fileno(stream), text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) text.remove_prefix(count);
  }
  return true;
}

bool input_is_ready(std::chrono::milliseconds patience) {
  return poll_input(std::max(static_cast<int>(patience.count()), 0));
}

// Not by way of /dev/stdin, which cannot be opened for a socket and would rewind a file.
std::string read_input() {
  std::array<char, 65536> chunk{};
  while (true) {
    const ssize_t count = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count >= 0) return {chunk.data(), static_cast<size_t>(count)};
    if (errno == EBADF) return {};  // Closed, or open only for writing, as under nohup.
    if (errno != EAGAIN && errno != EINTR) {
      fail(ErrorKind::kIo, "cannot read standard input: {}", std::generic_category().message(errno));
    }
    poll_input(kPollForEver);
  }
}

void record_interrupts() {
  interrupt_seen = false;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupt_seen = true; };
  action.sa_flags = SA_RESETHAND;
  ::sigaction(SIGINT, &action, &before_recording);
}

void stop_recording_interrupts() { ::sigaction(SIGINT, &before_recording, nullptr); }
bool was_interrupted() { return interrupt_seen; }

void open_in_browser(const std::string& url) {
  std::array<std::string, 2> words = {posix::kUrlOpener, url};
  const std::array<char*, 3> arguments = {words[0].data(), words[1].data(), nullptr};
  pid_t child = 0;
  if (::posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0) return;
  std::thread([child] { ::waitpid(child, nullptr, 0); }).detach();
}

}  // namespace coppice::console
