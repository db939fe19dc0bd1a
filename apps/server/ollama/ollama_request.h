#pragma once

#include "text/chat_request.h"
#include "text/json_field.h"

namespace coppice::server {

ChatRequest read_ollama_chat_request(const JsonField& body);
// With `raw` or a `suffix`, the result has a raw prompt. The suffix is not yet part of that.
ChatRequest read_ollama_generate_request(const JsonField& body);

}  // namespace coppice::server
