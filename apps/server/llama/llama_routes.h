#pragma once

#include <span>

#include "server/service.h"

namespace coppice::server {

// The routes that only llama-server has.
std::span<const Route> llama_routes();

}  // namespace coppice::server
