#pragma once

#include <optional>
#include <string>

#include "base/system.h"
#include "cli/options.h"

namespace coppice::cli {

// The user's text for `run`: what stdin gives, a blank line, and PROMPT.
//
// Beside a PROMPT or a messages file, a silent pipe may be a slow producer's, or one that a caller has merely left
// open. Nothing tells them apart, so it gets a few seconds to start, and text that comes after the reply has begun is
// an error.
class RunPrompt {
 public:
  // Reads stdin now if that must be waited for or is ready, so that bad input is refused before any download.
  explicit RunPrompt(const Options& options);

  // Call it once the model is loaded. Nothing if a messages file stands alone.
  std::optional<std::string> finish();
  // Call it after the reply. Throws if stdin gave text too late to be used.
  void check_nothing_came_late() const;

 private:
  void read_input();

  const Options& options_;
  Stopwatch since_start_;
  bool input_is_silent_ = false;
  std::string input_;
};

}  // namespace coppice::cli
