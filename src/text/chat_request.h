#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

// A conversation and how to continue it. An option that is unset keeps the model's default.
struct ChatRequest {
  Json messages = Json::array();  // As normalize_messages returns them.
  Json tools;                     // Null, or a list that is not empty.
  Json template_variables = Json::object();

  std::optional<float> temperature;
  std::optional<int> top_k;  // 0: no limit.
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
};

// Reads a list of messages, or a whole Chat Completions request. Errors start with `origin` and name the field. A field
// that could change the reply and that we do not implement is kUnsupported; anything else wrong is kInvalidArgument.
ChatRequest parse_chat_request(const Json& json, std::string_view origin);

}  // namespace coppice
