#include "base/error.h"
#include "cli/commands.h"
#include "cli/expert_figures.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "cli/text_input.h"
#include "text/chat_messages.h"
#include "text/tokenizer.h"

namespace coppice::cli {
namespace {

// Nothing if a messages file stands alone.
std::optional<std::string> read_run_prompt(const Options& options) {
  if (options.prompt) {
    require_utf8(*options.prompt, "the prompt");
    return options.prompt;
  }
  if (options.messages_file) return std::nullopt;
  if (is_terminal(stdin)) note("Type the prompt, then Ctrl-D on a line of its own.");
  std::string prompt = read_standard_input();
  if (prompt.empty()) {
    fail(ErrorKind::kInvalidArgument, "there is no prompt: give PROMPT, --messages-file or text on standard input");
  }
  return prompt;
}

ChatRequest read_run_request(const Options& options, const std::optional<std::string>& prompt) {
  ChatRequest request;
  if (const std::optional<std::string>& path = options.messages_file) {
    request = parse_chat_request(parse_json(read_text_file(*path), *path), *path);
  }
  if (prompt) request.messages.push_back(make_message("user", *prompt));
  return with_flags(std::move(request), options);
}

ChatTurn continue_raw_text(Engine& engine, const std::string& text, const ChatRequest& settings,
                           const ReplyControls& controls) {
  Request request = to_engine_request(settings, controls);
  request.prompt = engine.tokenizer().encode(text, true);
  return {request.prompt, engine.generate(request)};
}

ChatTurn answer_once(Engine& engine, const ChatRequest& request, const Options& options,
                     const ReplyControls& controls) {
  ChatSession session(engine, request);
  check_thinking_flag(session, options);
  return session.respond(controls);
}

Json run_json(const InstalledModel& model, const Engine& engine, const ChatTurn& turn) {
  const Reply& reply = turn.reply;
  Json json = model_json(model);
  json["device"] = engine.device();
  json["text"] = reply.text;
  json["reasoning_content"] = reply.thought;
  json["tokens"] = reply.tokens;
  json["prompt_tokens"] = turn.prompt;
  json["finish_reason"] = finish_reason_name(reply.finish_reason);
  json["seed"] = reply.seed;
  json["prefill_seconds"] = reply.prefill_seconds;
  json["decode_seconds"] = reply.decode_seconds;
  json["draft_seconds"] = reply.draft_seconds;
  json["target_passes"] = reply.target_passes;
  json["drafted_tokens"] = reply.drafted_tokens;
  json["accepted_tokens"] = reply.accepted_tokens;
  add_expert_figures(json, reply.prefill_experts, reply.decode_experts);
  json["memory_bytes"] = engine.memory_bytes();
  return json;
}

}  // namespace

void run_command(const Options& options) {
  // Bad input is refused before anything is downloaded.
  const std::optional<std::string> prompt = read_run_prompt(options);
  const ChatRequest request = read_run_request(options, prompt);
  const InstalledModel model = resolve_model(options.model);
  const std::unique_ptr<Engine> engine = load_engine(model, options.engine, options.draft);

  const bool raw = options.raw || (model.info.chat_template.empty() && !options.system && !options.messages_file);
  if (raw && !options.raw) note(fmt::format("{} has no chat template: continuing the prompt as raw text", model.name));
  ReplyDisplay display(options);
  const ChatTurn turn = raw ? continue_raw_text(*engine, prompt.value_or(""), request, display.controls())
                            : answer_once(*engine, request, options, display.controls());
  if (options.json) print_json(run_json(model, *engine, turn));
  display.finish(turn);
  if (turn.reply.finish_reason == FinishReason::kCancelled) fail(ErrorKind::kCancelled, "interrupted");
}

}  // namespace coppice::cli
