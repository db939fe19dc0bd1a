#pragma once

#include "text/chat_request.h"
#include "text/json_field.h"

namespace coppice::server {

// A response that is in progress and has no output yet. It repeats the request's settings, and has every field that
// the Open Responses specification requires.
Json make_response_object(const JsonField& body, const ChatRequest& request, int64_t created);

}  // namespace coppice::server
