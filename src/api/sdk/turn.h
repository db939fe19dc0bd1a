#pragma once

#include "api/chat_session.h"
#include "api/sdk/stream.h"

namespace coppice::sdk {

// Answers normalised messages. While the model calls tools, has the stream's reader run them and asks the model again;
// after `max_tool_rounds` of that it must answer without them. Every call that stays in the history gets a result.
TurnResult take_turn(ChatSession& chat, const Json& messages, int max_tool_rounds, Stream& stream);

// Of a turn that was cancelled before it began.
TurnResult cancelled_turn();

}  // namespace coppice::sdk
