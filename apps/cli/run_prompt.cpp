#include "cli/run_prompt.h"

#include <filesystem>

#include "base/error.h"
#include "cli/standard_input.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr std::chrono::milliseconds kFirstLookAtInput{50};
constexpr std::chrono::seconds kSilentInputPatience{3};

bool input_is_the_messages_file(const Options& options) {
  std::error_code unreachable;
  return options.messages_file && std::filesystem::equivalent(*options.messages_file, "/dev/stdin", unreachable);
}

}  // namespace

RunPrompt::RunPrompt(const Options& options) : options_(options) {
  if (options.prompt) require_utf8(*options.prompt, "the prompt");
  const bool has_other_text = options.prompt || options.messages_file;
  if (input_is_the_messages_file(options)) return;
  if (!has_other_text || options.wait_for_stdin) {
    if (is_terminal(stdin))
      note(fmt::format("Type the prompt, then {} on a line of its own.", console::kEndOfInputKeys));
    read_input();
  } else if (!is_terminal(stdin)) {
    input_is_silent_ = !console::input_is_ready(kFirstLookAtInput);
    if (!input_is_silent_) read_input();
  }
  if (!has_other_text && input_.empty()) {
    fail(ErrorKind::kInvalidArgument, "there is no prompt: give PROMPT, --messages-file or text on standard input");
  }
}

void RunPrompt::read_input() {
  input_ = read_standard_input();
  if (!options_.raw) input_ = with_plain_line_ends(input_);
  input_is_silent_ = false;
}

std::optional<std::string> RunPrompt::finish() {
  const std::chrono::milliseconds waited(static_cast<int64_t>(since_start_.seconds() * 1000));
  if (input_is_silent_ && console::input_is_ready(kSilentInputPatience - waited)) read_input();
  if (input_is_silent_) {
    note(fmt::format(
        "Standard input gave nothing in {} s, so it is not used. --stdin waits for it; < /dev/null skips the wait.",
        kSilentInputPatience.count()));
  }
  if (is_blank(input_) && (options_.prompt || options_.messages_file)) return options_.prompt;
  if (!options_.prompt || options_.prompt->empty()) return input_;
  return input_.substr(0, input_.find_last_not_of('\n') + 1) + "\n\n" + *options_.prompt;
}

void RunPrompt::check_nothing_came_late() const {
  if (!input_is_silent_ || !standard_input_has_more()) return;
  fail(ErrorKind::kInvalidArgument,
       "text came on standard input after the reply had begun, and the model did not see it: add --stdin to wait for "
       "it");
}

}  // namespace coppice::cli
