#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "base/json.h"

namespace coppice::server {

// Those of the named fields of a file's JSON object that it has and that are strings or integers. It keeps nothing
// else, and stops reading once it has them all. Throws kCorrupt if the file is not JSON up to there.
Json read_json_fields(const std::filesystem::path& path, const std::set<std::string>& names);

}  // namespace coppice::server
