#pragma once

#include "api/chat_model.h"

namespace coppice {

// Drops as few of the oldest turns as will leave room for a reply in a window of `context` tokens. The opening
// instructions and the last turn always stay, and a tool's result goes with its call.
ChatRequest truncated_to_fit(ChatRequest request, ChatModel& model, int context);

}  // namespace coppice
