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
  std::function<void(std::string_view)> on_thought;
  std::function<void(double)> on_prompt_progress;
  std::function<bool()> cancelled;
  bool ignore_stop_ids = false;
};

// The settings of a chat request as the engine takes them, with no prompt yet.
Request to_engine_request(const ChatRequest& chat, const ReplyControls& controls);

// Empty unless the model's template or vocabulary knows its family's markers.
ThoughtMarkers thought_markers_of(const Engine& engine);

struct ChatTurn {
  std::vector<TokenId> prompt;
  Reply reply;
};

// A conversation with one model. A turn that throws, or is cancelled before it has any answer, leaves the history as it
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

  // An assistant's thought is in its message's reasoning_content.
  const Json& messages() const { return messages_; }
  // False if enable_thinking can only stop this model from thinking, and not start it.
  bool has_thinking_switch() const { return has_thinking_switch_; }

 private:
  ChatTurn answer(Json messages, const ReplyControls& controls);
  ChatTurn continue_prompt(PromptText prompt, const ReplyControls& controls);

  Engine& engine_;
  ChatTemplate template_;
  ThoughtMarkers markers_;
  bool has_thinking_switch_;
  ChatRequest opening_;
  Json messages_;
};

}  // namespace coppice
