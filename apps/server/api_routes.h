#pragma once

#include <span>

#include "server/service.h"

namespace coppice::server {

// Their paths are without "/v1", which is optional.
std::span<const Route> api_routes();

}  // namespace coppice::server
