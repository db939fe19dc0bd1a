#pragma once

#include <span>

#include "server/service.h"

namespace coppice::server {

// Embeddings as OpenAI and Ollama give them, and reranking as Jina, Cohere and llama-server do.
std::span<const Route> embedding_routes();

}  // namespace coppice::server
