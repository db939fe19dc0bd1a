#include "api/chat_session.h"

#include "base/error.h"
#include "text/chat_messages.h"

namespace coppice {

ChatSession::ChatSession(ChatModel& model, ChatRequest opening)
    : model_(model), opening_(std::move(opening)), messages_(opening_.messages) {}

ChatTurn ChatSession::respond(const ReplyControls& controls) { return answer(messages_, false, controls); }

ChatTurn ChatSession::send(const Json& added, const ReplyControls& controls) {
  Json messages = messages_;
  messages.insert(messages.end(), added.begin(), added.end());
  const bool continues_reply = added.back()["role"] == "assistant";
  if (continues_reply && (messages.size() == 1 || added.back().contains("tool_calls")))
    fail(ErrorKind::kInvalidArgument,
         "messages: an assistant's message that comes last is continued, so it cannot be the first or call tools");
  return answer(std::move(messages), continues_reply, controls);
}

void ChatSession::add_result(const ToolCall& call, std::string_view result) {
  Json& message = messages_.emplace_back(make_message("tool", result));
  message["tool_call_id"] = call.id;
  message["name"] = call.name;
}

ChatTurn ChatSession::answer(Json messages, bool continues_reply, const ReplyControls& controls) {
  ChatRequest request = opening_;
  request.messages = normalize_messages(messages);
  request.continues_reply = continues_reply;
  model_.fetch_tower(request, controls.on_fetch);
  ChatTurn turn = model_.answer(request, controls);
  const Reply& reply = turn.reply;
  const bool cancelled = reply.finish_reason == FinishReason::kCancelled;
  if (cancelled && reply.text.empty()) return turn;
  Json& message = request.continues_reply ? messages.back() : messages.emplace_back(make_message("assistant", ""));
  message["content"].get_ref<std::string&>() += reply.text;
  if (!reply.thought.empty()) message["reasoning_content"] = reply.thought;
  if (!cancelled) {
    for (const ToolCall& call : turn.calls)
      message["tool_calls"].push_back(make_call(call.id, call.name, call.arguments));
  }
  messages_ = std::move(messages);
  return turn;
}

}  // namespace coppice
