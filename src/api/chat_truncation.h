#pragma once

#include "api/chat_model.h"

namespace coppice {

// Drops as few of the oldest turns as will leave room for a reply in a window of `context` tokens. The opening
// instructions and the last turn always stay, and a tool's result goes with its call.
ChatRequest truncated_to_fit(ChatRequest request, ChatModel& model, int context);

struct WindowUse {
  int dropped = 0;        // Messages, from after the opening instructions.
  int prompt_tokens = 0;  // Of the rest.
  int context = 0;        // Both are 0 for a cloud model, whose window is not known.
};

// The same for a person's chat, which goes on for long. Its turns are dropped several at a time, so that most prompts
// start as the last one did and are found in the prefix cache. What stays starts with a user's message.
WindowUse drop_old_turns(ChatRequest& request, ChatModel& model);

}  // namespace coppice
