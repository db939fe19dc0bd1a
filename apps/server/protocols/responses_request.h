#pragma once

#include "server/protocols/responses_tools.h"

namespace coppice::server {

struct ResponsesRequest {
  ChatRequest chat;
  ResponsesTools tools;
};

ResponsesRequest read_responses_request(const JsonField& body, const Log& log);

}  // namespace coppice::server
