#include "api/sdk/turn.h"

#include <algorithm>

#include "api/sdk/models.h"
#include "base/error.h"

namespace coppice::sdk {
namespace {

void add_round(const ChatTurn& round, TurnResult& turn) {
  const Reply& reply = round.reply;
  turn.text += reply.text;
  turn.thought += reply.thought;
  turn.tokens.insert(turn.tokens.end(), reply.tokens.begin(), reply.tokens.end());
  coppice_reply& sum = turn.figures;
  sum.finish_reason = reply.finish_reason == FinishReason::kStop            ? COPPICE_FINISH_STOP
                      : reply.finish_reason == FinishReason::kLength        ? COPPICE_FINISH_LENGTH
                      : reply.finish_reason == FinishReason::kContentFilter ? COPPICE_FINISH_CONTENT_FILTER
                                                                            : COPPICE_FINISH_CANCELLED;
  sum.seed = reply.seed;
  sum.prompt_tokens += round.prompt_tokens;
  sum.cached_tokens += reply.cached_tokens;
  sum.reply_tokens += round.reply_tokens;
  sum.target_passes += reply.target_passes;
  sum.drafted_tokens += reply.drafted_tokens;
  sum.accepted_tokens += reply.accepted_tokens;
  sum.prefill_seconds += reply.prefill_seconds;
  sum.decode_seconds += reply.decode_seconds;
}

// The model is told of its own mistakes, and the reader sees only calls that it can run.
std::string result_of(const ToolCall& call, const Json& tools, Stream& stream) {
  if (!call.complete) return "error: the call was cut off";
  if (!ToolSet(tools).find(call.name)) return "error: there is no such tool";
  const std::string arguments = call.arguments.empty() ? "{}" : call.arguments;
  try {
    if (!parse_json(arguments, "the arguments").is_object()) return "error: the arguments must be a JSON object";
  } catch (const Error& error) {
    return fmt::format("error: {}", error.what());
  }
  return stream.call_tool(call.name, arguments).value_or("error: the call was cancelled");
}

}  // namespace

TurnResult take_turn(ChatSession& chat, const Json& messages, int max_tool_rounds, Stream& stream) {
  ReplyControls controls;
  controls.on_text = [&](std::string_view piece) { stream.post(COPPICE_EVENT_TEXT, piece); };
  controls.on_thought = [&](std::string_view piece) { stream.post(COPPICE_EVENT_THOUGHT, piece); };
  controls.cancelled = [&] { return stream.cancelled(); };
  controls.on_fetch = progress_events(stream);
  ChatRequest& settings = chat.settings();
  TurnResult turn;
  coppice_reply& figures = turn.figures;
  int decoded = 0;
  for (int rounds = 1;; ++rounds) {
    const ChatTurn round = rounds == 1 ? chat.send(messages, controls) : chat.respond(controls);
    add_round(round, turn);
    if (!round.reply.warning.empty()) stream.post(COPPICE_EVENT_LOG, round.reply.warning);
    decoded += std::max(round.reply_tokens - 1, 0);
    if (round.calls.empty() || figures.finish_reason == COPPICE_FINISH_CANCELLED) break;
    const bool was_cut = figures.finish_reason != COPPICE_FINISH_STOP;
    for (const ToolCall& call : round.calls)
      chat.add_result(call, was_cut ? "error: the reply was cut off" : result_of(call, settings.tools, stream));
    if (stream.cancelled()) figures.finish_reason = COPPICE_FINISH_CANCELLED;
    if (figures.finish_reason != COPPICE_FINISH_STOP || rounds > max_tool_rounds) break;

    settings.must_call = false;
    settings.forced_tool.clear();
    if (round.reply.seed != 0) settings.seed = round.reply.seed;  // One seed gives the whole turn again.
    if (rounds == max_tool_rounds) {
      settings.tools = nullptr;
      settings.forbids_calls = true;
    }
  }
  if (figures.decode_seconds > 0) figures.tokens_per_second = decoded / figures.decode_seconds;
  return turn;
}

TurnResult cancelled_turn() {
  TurnResult turn;
  turn.figures.finish_reason = COPPICE_FINISH_CANCELLED;
  return turn;
}

}  // namespace coppice::sdk
