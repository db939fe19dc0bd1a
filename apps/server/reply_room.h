#pragma once

#include <span>

#include "engine/engine.h"
#include "server/protocols/protocol.h"
#include "server/request_cost.h"
#include "server/request_memory.h"

namespace coppice::server {

// Takes the memory for a request's prompts, grammar and replies before it is accepted, so that it can be finished.
class ReplyRoom {
 public:
  // Throws as RequestMemory::take does. A request with no token limit of its own below the engine's window is given one
  // if its replies could otherwise take more than half of the memory for requests. A cloud model has no engine.
  ReplyRoom(RequestMemory& memory, Protocol& protocol, const Engine* engine);

  void on_accepted() { choices_left_ -= 1; }
  // Told each piece of a thought, an answer or a call.
  void on_text(std::string_view piece);

 private:
  void take_echo_room(const ChatRequest& request, const Engine& engine);

  RequestMemory& memory_;
  ReplyCost cost_;
  int choices_left_ = 0;
  uint64_t for_making_prompts_ = 0;
  uint64_t left_for_text_ = 0;
};

// Takes the memory to render and tokenize the largest of the prompts, and returns the part that is not needed after
// that. A prompt that could never fit is kContextLength, since clients know to shorten it then.
uint64_t take_prompt_room(RequestMemory& memory, std::span<const ChatRequest> requests);

}  // namespace coppice::server
