#pragma once

#include "text/tools/tool_set.h"

namespace coppice {

// Between XML tags a string has no quotes, so only the schema can tell 7 from "7".

// Whether a value that starts like this is a string, whatever follows.
bool starts_bare_string(const ToolSchema* tool, std::string_view key, std::string_view start);

// The JSON for a whole value, with the likeliest reading first. There are two if both could be right and the other
// arguments may decide. `tool` is null if it is not declared.
std::vector<std::string> readings_of_bare_value(const ToolSchema* tool, std::string_view key, std::string_view text);

// For some members in a row: each one's text up to its value, and its readings.
using UndecidedMembers = std::vector<std::pair<std::string, std::vector<std::string>>>;

// The text of those members, with readings that make the arguments valid if any do. `before` has the earlier members.
std::string decide_members(const ToolSchema& tool, const std::string& before, const UndecidedMembers& members);

}  // namespace coppice
