#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "text/chat_request.h"
#include "text/chat_template.h"

namespace coppice {

// As in Request.
struct ReplyControls {
  std::function<void(std::string_view)> on_text;
  std::function<bool()> cancelled;
  bool ignore_stop_ids = false;
};

// The settings of a chat request as the engine takes them, with no prompt yet.
Request to_engine_request(const ChatRequest& chat, const ReplyControls& controls);

struct ChatTurn {
  std::vector<TokenId> prompt;
  Reply reply;
};

// A conversation with one model. A turn that throws, or is cancelled before it has any text, leaves the history as it
// was; a reply cancelled later is kept as far as it got.
class ChatSession {
 public:
  // `opening` gives the settings of every turn, and the messages so far, which may be none. The engine must outlive
  // the session. Throws kUnsupported if the model has no chat template.
  ChatSession(Engine& engine, ChatRequest opening);

  // Answers the history as it stands.
  ChatTurn respond(const ReplyControls& controls = {});
  // Adds a user's message and answers it.
  ChatTurn send(std::string_view text, const ReplyControls& controls = {});
  // Goes back to the opening messages.
  void clear() { messages_ = opening_.messages; }

  const Json& messages() const { return messages_; }

 private:
  ChatTurn answer(Json messages, const ReplyControls& controls);

  Engine& engine_;
  ChatTemplate template_;
  ChatRequest opening_;
  Json messages_;
};

}  // namespace coppice
