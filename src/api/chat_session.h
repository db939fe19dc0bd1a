#pragma once

#include "api/chat_model.h"

namespace coppice {

// A conversation with one model. A turn that throws, or is cancelled before it has any answer, leaves the history as it
// was; a reply cancelled later is kept as far as it got.
class ChatSession {
 public:
  // `opening` gives the settings of every turn, and the messages so far, which may be none. The model must outlive the
  // session.
  ChatSession(ChatModel& model, ChatRequest opening);

  // Answers the history as it stands.
  ChatTurn respond(const ReplyControls& controls = {});
  // Adds a list of normalised messages and answers. If the last is an assistant's text, the reply continues it.
  ChatTurn send(const Json& added, const ReplyControls& controls = {});
  // Adds what a tool gave for one of the last turn's calls. Respond once they all have theirs.
  void add_result(const ToolCall& call, std::string_view result);

  // A change applies from the next answer on.
  ChatRequest& settings() { return opening_; }
  // An assistant's thought is in its message's reasoning_content.
  const Json& messages() const { return messages_; }

 private:
  ChatTurn answer(Json messages, bool continues_reply, const ReplyControls& controls);

  ChatModel& model_;
  ChatRequest opening_;
  Json messages_;
};

}  // namespace coppice
