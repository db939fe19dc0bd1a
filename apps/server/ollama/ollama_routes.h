#pragma once

#include <span>

#include "server/service.h"

namespace coppice::server {

// The part of Ollama's API that uses models. Nothing here installs, makes or removes one.
std::span<const Route> ollama_routes();

}  // namespace coppice::server
