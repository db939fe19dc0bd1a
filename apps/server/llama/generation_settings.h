#pragma once

#include "decode/sampling.h"
#include "text/chat_request.h"

// The two parts of what llama-server reports as a reply's `generation_settings`.
namespace coppice::server {

Json sampler_settings(const Sampling& sampling);
Json reply_settings(const ChatRequest& request);

}  // namespace coppice::server
