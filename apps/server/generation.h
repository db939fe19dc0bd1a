#pragma once

#include "server/service.h"

// A request's way through its protocol to a model, and the reply's way back.
namespace coppice::server {

// The one that the body names. It may have to be loaded.
ServedModel model_for(const Call& call, const Json& body);

// Answers the request, whole or as a stream.
void generate(const Call& call, const Json& body, ProtocolReader read);

template <ProtocolReader read>
void generate_route(const Call& call) {
  generate(call, call.body(), read);
}

// A request that is not to be answered, with the memory taken to render and tokenize it.
struct PromptToRender {
  std::shared_ptr<ChatModel> model;
  ChatRequest request;
};
PromptToRender prompt_to_render(const Call& call, ProtocolReader read);

}  // namespace coppice::server
