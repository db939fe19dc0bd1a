#pragma once

#include <string>

#include "base/system.h"
#include "cli/terminal.h"
#include "store/progress.h"

namespace coppice::cli {

// Shows a pull or a check on stderr: one line that redraws on a terminal, and a line now and then in a log.
// It says what the work is waiting for, if anything. Ctrl-C cancels the work.
class ProgressLine {
 public:
  explicit ProgressLine(const char* verb) : verb_(verb) {}
  ~ProgressLine();

  // Valid for this object's lifetime.
  ProgressCallback callback();

 private:
  void show(const StoreProgress& progress);

  const char* verb_;
  InterruptScope interrupt_;
  Stopwatch clock_;
  double next_log_seconds_ = 0;
  std::string logged_wait_;
  bool calibrating_ = false;
  bool drawn_ = false;
};

}  // namespace coppice::cli
