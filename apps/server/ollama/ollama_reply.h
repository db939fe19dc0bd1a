#pragma once

#include "server/protocols/protocol.h"

namespace coppice::server {

constexpr const char* kJsonLinesType = "application/x-ndjson";  // What their streams are.

// Ollama's /api/chat and /api/generate.
std::unique_ptr<Protocol> read_ollama_chat(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_ollama_generate(const Json& body, const Log& log);

std::optional<double> read_keep_alive(const JsonField& body);  // In seconds.

}  // namespace coppice::server
