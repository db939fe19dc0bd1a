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
  request.cancelled = controls.cancelled;
  request.ignore_stop_ids = controls.ignore_stop_ids;
  return request;
}

ChatSession::ChatSession(Engine& engine, ChatRequest opening)
    : engine_(engine),
      template_(chat_template_of(engine.info())),
      opening_(std::move(opening)),
      messages_(opening_.messages) {}

ChatTurn ChatSession::respond(const ReplyControls& controls) { return answer(messages_, controls); }

ChatTurn ChatSession::send(std::string_view text, const ReplyControls& controls) {
  Json messages = messages_;
  messages.push_back(make_message("user", text));
  return answer(std::move(messages), controls);
}

ChatTurn ChatSession::answer(Json messages, const ReplyControls& controls) {
  Request request = to_engine_request(opening_, controls);
  request.prompt = engine_.tokenizer().encode(template_.render(messages, opening_.tools, opening_.template_variables));
  Reply reply = engine_.generate(request);
  if (reply.finish_reason != FinishReason::kCancelled || !reply.text.empty()) {
    messages.push_back(make_message("assistant", reply.text));
    messages_ = std::move(messages);
  }
  return {std::move(request.prompt), std::move(reply)};
}

}  // namespace coppice
