#pragma once

#include "engine/request.h"
#include "store/progress.h"
#include "text/chat_request.h"
#include "text/tools/call_splitter.h"

namespace coppice {

class Engine;

struct ReplyControls : ReplyCallbacks {
  std::function<void(const CallPiece&)> on_call;
  std::function<void(const ReplyToken&)> on_prompt_token;  // Of a scored prompt, after `on_accepted`.
  std::function<void(std::string_view)> on_refusal;        // Of a cloud model. If this is unset, `on_text` gets it.
  ProgressCallback on_fetch;                               // For a ChatSession: of fetching a vision tower.
  bool may_continue = true;  // False spares a model that cannot rewind the work of saving its state for a next turn.
};

struct ChatTurn {
  std::vector<TokenId> prompt;  // A cloud model gives no ids, here or in the reply.
  int prompt_tokens = 0;
  int reply_tokens = 0;
  Reply reply;  // Its text and thought are without the calls.
  std::vector<ToolCall> calls;
  std::string refusal;  // What went to `on_refusal`.
};

// A model on this machine or in the cloud. Any number of threads may use it at once.
class ChatModel {
 public:
  virtual ~ChatModel() = default;

  // Gives one of the request's choices. Whatever is wrong with the request is thrown before `on_accepted`.
  virtual ChatTurn answer(const ChatRequest& request, const ReplyControls& controls) = 0;
  virtual int count_tokens(const ChatRequest& request) = 0;  // Of its prompt.
  // Its messages as the raw prompt that the template makes of them.
  virtual std::string prompt_text(const ChatRequest& request) = 0;
  // False if enable_thinking can only stop this model from thinking, and not start it.
  virtual bool has_thinking_switch() const = 0;
  // Throws what any request with messages would, if the model has no usable chat template.
  virtual void check_can_chat() const {}
  // If the request has pictures, fetches the model's vision tower, which would otherwise be done in silence. Throws
  // only if the answer would.
  virtual void fetch_tower(const ChatRequest& /*request*/, const ProgressCallback& /*on_progress*/) {}
  virtual Engine* engine() { return nullptr; }
};

}  // namespace coppice
