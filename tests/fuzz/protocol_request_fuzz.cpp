// The input is a request's body. Each protocol either refuses it with an Error, or makes of it a normalised
// conversation that can be sent on.

#include <cstdlib>

#include "base/error.h"
#include "server/llama/llama_completion.h"
#include "server/ollama/ollama_reply.h"
#include "server/protocols/protocol.h"
#include "text/chat_messages.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace server = coppice::server;
  for (const auto read : {server::read_chat_completion, server::read_completion, server::read_response,
                          server::read_message, server::read_llama_completion, server::read_llama_infill,
                          server::read_ollama_chat, server::read_ollama_generate}) {
    std::unique_ptr<server::Protocol> protocol;
    try {
      protocol = read(coppice::parse_json({reinterpret_cast<const char*>(data), size}, "input"),
                      [](std::string_view /*line*/) {});
    } catch (const coppice::Error&) {
      continue;
    }
    const coppice::ChatRequest& request = protocol->requests.front();
    if (!request.prompt.is_null()) continue;
    if (coppice::normalize_messages(request.messages) != request.messages) std::abort();
    coppice::write_chat_request(request);
  }
  return 0;
}
