#include "cli/progress_line.h"

#include <fmt/core.h>

#include <utility>

#include "cli/numbers.h"

namespace coppice::cli {
namespace {

constexpr double kSecondsBetweenLogLines = 5;

}  // namespace

ProgressLine::~ProgressLine() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

ProgressCallback ProgressLine::callback() {
  return [this](const StoreProgress& progress) {
    show(progress);
    return !interrupt_.interrupted();
  };
}

void ProgressLine::show(const StoreProgress& progress) {
  if (std::exchange(calibrating_, progress.calibrating) != progress.calibrating) {
    clock_ = {};
    next_log_seconds_ = 0;
  }
  if (!progress.notice.empty()) {
    if (std::exchange(drawn_, false)) std::fputs("\r\033[K", stderr);
    note(progress.notice);
  }
  const double seconds = clock_.seconds();
  std::string line = fmt::format("{} {}", calibrating_ ? "Calibrating" : verb_, progress.name);
  if (progress.total_bytes > 0) {
    line += fmt::format(": {}%", progress.done_bytes * 100 / progress.total_bytes);
    if (!calibrating_) line += " of " + format_size(progress.total_bytes);
  }
  if (!progress.waiting.empty()) {
    line += fmt::format(", {}", progress.waiting);
  } else if (progress.done_bytes > progress.resumed_bytes && progress.done_bytes < progress.total_bytes &&
             seconds > 1) {
    const double speed = static_cast<double>(progress.done_bytes - progress.resumed_bytes) / seconds;
    const auto left = static_cast<uint64_t>(static_cast<double>(progress.total_bytes - progress.done_bytes) / speed);
    if (!calibrating_) line += fmt::format(", {}/s", format_size(static_cast<uint64_t>(speed)));
    line += fmt::format(", {}:{:02} left", left / 60, left % 60);
  }

  if (is_terminal(stderr)) {
    // Wrapping is off while it is drawn, so that a narrow window cuts the line and the next one still covers it.
    std::fputs(fmt::format("\r\033[?7l{}\033[K\033[?7h", printable(line)).c_str(), stderr);
    drawn_ = true;
  } else if (!progress.waiting.empty()) {
    if (std::exchange(logged_wait_, progress.waiting) != progress.waiting) note(line);
  } else if (seconds >= next_log_seconds_ && progress.total_bytes > 0) {
    note(line);
    logged_wait_.clear();
    next_log_seconds_ = seconds + kSecondsBetweenLogLines;
  }
}

}  // namespace coppice::cli
