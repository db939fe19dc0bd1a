#include "cli/standard_input.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr int kPollForEver = -1;

bool poll_standard_input(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return ::poll(&input, 1, milliseconds) > 0;
}

}  // namespace

bool standard_input_is_ready(std::chrono::milliseconds patience) {
  return poll_standard_input(std::max(static_cast<int>(patience.count()), 0));
}

// Not by way of /dev/stdin, which cannot be opened for a socket and would rewind a file.
std::string read_standard_input() {
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (const ssize_t count = ::read(STDIN_FILENO, chunk.data(), chunk.size())) {
    if (count > 0) {
      bytes.append(chunk.data(), count);
    } else if (errno == EAGAIN || errno == EINTR) {
      poll_standard_input(kPollForEver);
    } else if (errno == EBADF) {
      break;  // Closed, or open only for writing, as under nohup.
    } else {
      fail(ErrorKind::kIo, "cannot read standard input: {}", std::generic_category().message(errno));
    }
    if (bytes.size() > kMaxInputBytes) {
      fail(ErrorKind::kInvalidArgument, "standard input is larger than the limit of {} bytes", kMaxInputBytes);
    }
  }
  return checked_text(std::move(bytes), "standard input");
}

bool standard_input_has_more() {
  char byte = 0;
  return poll_standard_input(0) && ::read(STDIN_FILENO, &byte, 1) > 0;
}

}  // namespace coppice::cli
