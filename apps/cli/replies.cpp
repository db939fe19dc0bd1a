#include "cli/replies.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/expert_figures.h"
#include "cli/numbers.h"
#include "cli/text_input.h"
#include "text/chat_messages.h"

namespace coppice::cli {
namespace {

constexpr double kQuietPromptSeconds = 2;
constexpr double kSecondsBetweenPromptLines = 10;  // In a log.

std::string speed_line(const ChatTurn& turn) {
  const Reply& reply = turn.reply;
  const int decoded = std::max(turn.reply_tokens - 1, 0);
  std::string line = fmt::format("{} token{}, {:.1f} tok/s", turn.reply_tokens, turn.reply_tokens == 1 ? "" : "s",
                                 ratio(decoded, reply.decode_seconds));
  if (!turn.prompt.empty()) line += fmt::format(", {:.2f} tokens per pass", ratio(decoded, reply.target_passes));
  if (reply.drafted_tokens > 0) {
    line += fmt::format(", {:.0f}% of drafts accepted", 100 * ratio(reply.accepted_tokens, reply.drafted_tokens));
  }
  if (const std::string experts = expert_summary(reply.decode_experts); !experts.empty()) line += "; " + experts;
  line += fmt::format("; prompt of {}", turn.prompt_tokens);
  if (reply.cached_tokens > 0) line += fmt::format(" ({} cached)", reply.cached_tokens);
  line += fmt::format(" in {:.2f} s", reply.prefill_seconds);
  if (reply.finish_reason == FinishReason::kLength) line += "; cut off at the token limit";
  if (reply.finish_reason == FinishReason::kCancelled) line += "; stopped";
  if (reply.finish_reason == FinishReason::kContentFilter) line += "; cut off by the service's content filter";
  if (reply.ended_in_thought) line += "; still thinking, so there is no answer";
  return line;
}

void apply_flags(ChatRequest& request, const Options& options, bool flags_win) {
  const auto apply = [&](auto& setting, const auto& flag) {
    if (flag && (flags_win || !setting)) setting = flag;
  };
  visit_sampling_fields([&](const SamplingField& /*field*/, auto& setting, const auto& flag) { apply(setting, flag); },
                        request.sampling, options.sampling);
  apply(request.sampling.dry_sequence_breakers, options.sampling.dry_sequence_breakers);
  apply(request.sampling.steps, options.sampling.steps);
  apply(request.seed, options.seed);
  apply(request.thought_budget, options.thought_budget);
  apply(request.max_tokens, options.max_tokens);
  if (!options.stop.empty() && (flags_win || request.stop.empty())) request.stop = options.stop;
  request.ignore_eos = request.ignore_eos || options.ignore_eos;
  Json& variables = request.template_variables;
  Json given = options.template_variables;
  if (options.thinking) given["enable_thinking"] = *options.thinking;
  if (!options.reasoning_effort.empty()) given["reasoning_effort"] = options.reasoning_effort;
  for (const auto& [name, value] : given.items()) {
    if (flags_win || !variables.contains(name)) variables[name] = value;
  }
  if (!options.reasoning_effort.empty()) variables.emplace("enable_thinking", true);
}

}  // namespace

void fill_from_flags(ChatRequest& request, const Options& options) { apply_flags(request, options, false); }

ChatRequest with_flags(ChatRequest request, const Options& options) {
  apply_flags(request, options, true);
  if (options.system) {
    require_utf8(*options.system, "--system");
    Json& messages = request.messages;
    if (!messages.empty() && messages[0]["role"] == "system") messages.erase(messages.begin());
    messages.insert(messages.begin(), make_message("system", *options.system));
  }
  return request;
}

const char* finish_reason_name(FinishReason reason) {
  if (reason == FinishReason::kCancelled) return "cancelled";
  if (reason == FinishReason::kContentFilter) return "content_filter";
  return reason == FinishReason::kLength ? "length" : "stop";
}

int decoded_tokens(const Reply& reply) { return std::max(static_cast<int>(reply.tokens.size()) - 1, 0); }

void check_thinking_flag(const ChatModel& model, const Options& options) {
  if (options.thinking == true && !model.has_thinking_switch()) {
    note("warning: --thinking on changes nothing: this model's template has no such switch");
  }
}

ReplyControls ReplyDisplay::controls() {
  ReplyControls controls;
  if (!options_.json) {
    if (!options_.quiet) controls.on_thought = [this](std::string_view text) { show_thought(text); };
    controls.on_text = [this](std::string_view text) {
      end_thought();
      print(text);
    };
  }
  if (!options_.quiet) controls.on_prompt_progress = [this](double share) { show_prompt_progress(share); };
  controls.cancelled = [this] { return interrupt_.interrupted(); };
  return controls;
}

void ReplyDisplay::show_prompt_progress(double share) {
  const double seconds = clock_.seconds();
  const bool on_terminal = is_terminal(stderr);
  if (share == 1) return erase_progress();
  if (seconds < (on_terminal ? kQuietPromptSeconds : last_progress_seconds_ + kSecondsBetweenPromptLines)) return;
  last_progress_seconds_ = seconds;
  const std::string line =
      fmt::format("Reading the prompt: {:.0f}%, {:.0f} s left", 100 * share, seconds / share - seconds);
  if (!on_terminal) return note(line);
  std::fputs(fmt::format("\r{}\033[K", line).c_str(), stderr);
  progress_is_drawn_ = true;
}

void ReplyDisplay::erase_progress() {
  if (std::exchange(progress_is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

void ReplyDisplay::show_thought(std::string_view text) {
  if (!std::exchange(in_thought_, true)) note_faintly("[thinking]\n");
  note_faintly(text);
}

void ReplyDisplay::end_thought() {
  if (std::exchange(in_thought_, false)) note_faintly("\n[end of thinking]\n");
}

void ReplyDisplay::finish(const ChatTurn& turn) {
  erase_progress();
  end_thought();
  if (!options_.json) {
    if (!turn.reply.text.ends_with('\n') && (!turn.reply.text.empty() || turn.calls.empty())) print("\n");
    for (const ToolCall& call : turn.calls) print(fmt::format("{}({})\n", call.name, call.arguments));
  }
  if (!turn.reply.warning.empty()) note(turn.reply.warning);
  if (!options_.quiet) return note(speed_line(turn));
  const FinishReason reason = turn.reply.finish_reason;
  if (reason == FinishReason::kContentFilter || (reason == FinishReason::kLength && !options_.max_tokens))
    note("warning: the reply was cut off");
}

}  // namespace coppice::cli
