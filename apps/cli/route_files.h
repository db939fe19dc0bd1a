#pragma once

#include <string>

#include "base/json.h"
#include "model/model_spec.h"

// A route file is JSON: the experts of each decoded token, as [token][layer][active]. Random weights route
// meaninglessly, and this lets them be timed on a real model's routes.
namespace coppice::cli {

// Sends decoded rows to the file's experts, starting again when it ends.
RouteOverride replay_routes(const std::string& path, const ModelSpec& spec);

// Appends each decoded token to `tokens`, which must outlive the result. For passes of one row.
RouteOverride record_routes(const ModelSpec& spec, Json& tokens);

}  // namespace coppice::cli
