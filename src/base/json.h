#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace coppice {

// Keeps keys in their written order, which templates need. Finding a key takes linear time.
using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 128;
constexpr size_t kMaxOrderedJsonKeys = 10000;

// Both throw kCorrupt, naming `origin`, for bad syntax or nesting past kMaxJsonDepth.
// parse_json also refuses an object of more than kMaxOrderedJsonKeys keys: use parse_json_table for vocabularies and
// tensor lists.
Json parse_json(std::string_view text, std::string_view origin);
nlohmann::json parse_json_table(std::string_view text, std::string_view origin);

// Without spaces, and with U+FFFD for whatever is not UTF-8.
std::string json_text(const Json& json);

}  // namespace coppice
