#include "api/chat_session.h"

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

ChatTemplate chat_template_of(const ModelInfo& info) {
  if (info.chat_template.empty()) {
    fail(ErrorKind::kUnsupported, "{} has no chat template, so it can only continue raw text", info.source);
  }
  return {info.chat_template, info.special_tokens};
}

}  // namespace

Request to_engine_request(const ChatRequest& chat, const ReplyControls& controls) {
  Request request;
  request.sampling = {.temperature = chat.temperature,
                      .top_k = chat.top_k,
                      .top_p = chat.top_p,
                      .min_p = chat.min_p,
                      .repetition_penalty = chat.repetition_penalty,
                      .presence_penalty = chat.presence_penalty,
                      .frequency_penalty = chat.frequency_penalty};
  request.seed = chat.seed;
  request.max_tokens = chat.max_tokens;
  request.stop = chat.stop;
  request.on_text = controls.on_text;
  request.on_thought = controls.on_thought;
  request.on_prompt_progress = controls.on_prompt_progress;
  request.cancelled = controls.cancelled;
  request.ignore_stop_ids = controls.ignore_stop_ids;
  return request;
}

ThoughtMarkers thought_markers_of(const Engine& engine) {
  const TextConventions& family = engine.info().conventions;
  const bool known = engine.info().chat_template.find(family.thought_close) != std::string::npos ||
                     engine.tokenizer().find(family.thought_close);
  return known ? ThoughtMarkers{family.thought_open, family.thought_close} : ThoughtMarkers{};
}

ChatSession::ChatSession(Engine& engine, ChatRequest opening)
    : engine_(engine),
      template_(chat_template_of(engine.info())),
      markers_(thought_markers_of(engine)),
      has_thinking_switch_(template_.has_thinking_switch()),
      opening_(std::move(opening)),
      messages_(opening_.messages) {}

ChatTurn ChatSession::respond(const ReplyControls& controls) { return answer(messages_, controls); }

ChatTurn ChatSession::send(std::string_view text, const ReplyControls& controls) {
  Json messages = messages_;
  messages.push_back(make_message("user", text));
  return answer(std::move(messages), controls);
}

ChatTurn ChatSession::answer(Json messages, const ReplyControls& controls) {
  ChatTurn turn = continue_prompt(template_.render(messages, opening_.tools, opening_.template_variables), controls);
  const Reply& reply = turn.reply;
  if (reply.finish_reason != FinishReason::kCancelled || !reply.text.empty()) {
    Json& message = messages.emplace_back(make_message("assistant", reply.text));
    if (!reply.thought.empty()) message["reasoning_content"] = reply.thought;
    messages_ = std::move(messages);
  }
  return turn;
}

// A model whose template cannot turn thinking off is given an empty thought, but only once it is clear that it would
// think: some templates serve a thinking model and its plain twin, which has never seen one.
ChatTurn ChatSession::continue_prompt(PromptText prompt, const ReplyControls& controls) {
  const Json& variables = opening_.template_variables;
  const bool off = variables.contains("enable_thinking") && variables["enable_thinking"] == false;
  if (off && thought_state_after(prompt, markers_) == ThoughtState::kOpen) prompt.text += markers_.close;
  const ThoughtState start = thought_state_after(prompt, markers_);

  Request request = to_engine_request(opening_, controls);
  request.prompt = engine_.tokenizer().encode(prompt);
  request.thinking.markers = markers_;
  request.thinking.start = start;
  request.thinking.expected =
      start == ThoughtState::kOpen || (start == ThoughtState::kUndecided && has_thinking_switch_ && !off);
  request.thinking.forbidden = off && start == ThoughtState::kUndecided && !has_thinking_switch_;
  Reply reply = engine_.generate(request);
  if (!request.thinking.forbidden || !reply.ended_in_thought) return {std::move(request.prompt), std::move(reply)};
  prompt.text += markers_.open + markers_.close;
  return continue_prompt(std::move(prompt), controls);
}

}  // namespace coppice
