#pragma once

#include "text/chat_request.h"
#include "text/json_field.h"

// What the protocols that continue raw text read alike.
namespace coppice::server {

// Unlike a chat, such a request may ask for no tokens, and only have its prompt cached or scored.
ChatRequest read_raw_settings(Json settings);

// A request with these settings for each prompt. A prompt is a text, or a list of token ids with any texts between.
std::vector<ChatRequest> read_raw_prompts(const JsonField& prompts, const ChatRequest& settings);

}  // namespace coppice::server
