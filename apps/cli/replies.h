#pragma once

#include "api/chat_model.h"
#include "base/system.h"
#include "cli/options.h"
#include "cli/terminal.h"

namespace coppice::cli {

// Returns the request with every setting that the command line gives in place of its own.
ChatRequest with_flags(ChatRequest request, const Options& options);

// The same, but the request's own settings win.
void fill_from_flags(ChatRequest& request, const Options& options);

const char* finish_reason_name(FinishReason reason);

// The tokens that decoding made. The first of a reply comes from the prompt's pass.
int decoded_tokens(const Reply& reply);

// Warns if --thinking on cannot be passed to the model.
void check_thinking_flag(const ChatModel& model, const Options& options);

// Streams one reply, its thought to stderr and its answer to stdout, unless it is wanted as JSON. Ctrl-C stops it.
class ReplyDisplay {
 public:
  explicit ReplyDisplay(const Options& options) : options_(options) {}

  // Valid for this object's lifetime.
  ReplyControls controls();
  // Ends the reply's last line, and gives its speed on stderr.
  void finish(const ChatTurn& turn);

 private:
  void show_prompt_progress(double share);
  void erase_progress();
  void show_thought(std::string_view text);
  void end_thought();

  const Options& options_;
  InterruptScope interrupt_;
  Stopwatch clock_;
  double last_progress_seconds_ = 0;
  bool progress_is_drawn_ = false;
  bool in_thought_ = false;
};

}  // namespace coppice::cli
