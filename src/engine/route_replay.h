#pragma once

#include <filesystem>

#include "model/blocks/block.h"

namespace coppice {

// Sends decoded rows to the experts in a JSON file, [token][layer][active], starting again when it ends. Random weights
// route meaninglessly, and this lets them be timed on a real model's routes.
RouteOverride read_route_replay(const std::filesystem::path& path, const ModelSpec& spec);

}  // namespace coppice
