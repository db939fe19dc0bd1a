#pragma once

#include "server/protocols/protocol.h"

namespace coppice::server {

// llama-server's /completion and /infill, which differ only in their prompts.
std::unique_ptr<Protocol> read_llama_completion(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_llama_infill(const Json& body, const Log& log);

}  // namespace coppice::server
