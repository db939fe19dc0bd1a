#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "base/function_ref.h"
#include "base/json.h"

namespace coppice::server {

// Is given a string or an integer, how many objects and lists it lies in, and the last key before it. Returns whether
// to read on.
using JsonVisitor = FunctionRef<bool(int depth, const std::string& key, Json value)>;

// Reads a file without keeping any of it. Throws kCorrupt if it is not JSON as far as it is read.
void visit_json_file(const std::filesystem::path& path, JsonVisitor visit);

// Those of the named fields of a file's JSON object that it has and that are strings or integers. It keeps nothing
// else, and stops reading once it has them all. Throws kCorrupt if the file is not JSON up to there.
Json read_json_fields(const std::filesystem::path& path, const std::set<std::string>& names);

}  // namespace coppice::server
