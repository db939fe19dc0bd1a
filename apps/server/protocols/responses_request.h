#pragma once

#include "server/protocols/protocol.h"

namespace coppice::server {

// A tool of the Responses API as its client declared it. The model knows each as a plain function.
struct DeclaredTool {
  std::string model_name;
  std::string name;
  std::string group;        // Its namespace, if it has one.
  bool takes_text = false;  // A custom tool. Its text is the function's one argument, "input".
};

struct ResponsesRequest {
  ChatRequest chat;
  std::vector<DeclaredTool> tools;
};

ResponsesRequest read_responses_request(const JsonField& body, const Log& log);

}  // namespace coppice::server
