#include "server/protocols/raw_request.h"

#include <algorithm>

namespace coppice::server {

ChatRequest read_raw_settings(Json settings) {
  ChatRequest request;
  bool wants_nothing = false;
  for (const char* key : {"max_tokens", "n_predict"}) {
    if (settings.value(key, Json()) == 0) wants_nothing = settings.erase(key) > 0;
  }
  if (settings.value("best_of", Json()) == settings.value("n", Json())) settings.erase("best_of");  // All are returned.
  settings.erase("suffix");
  parse_reply_settings(settings, UnknownFields::kIgnore, request);
  if (wants_nothing && !request.max_tokens) request.max_tokens = 0;
  return request;
}

std::vector<ChatRequest> read_raw_prompts(const JsonField& prompts, const ChatRequest& settings) {
  constexpr size_t kMostPrompts = 64;
  const Json& given = prompts.json();
  const bool is_batch = given.is_array() && !given.empty() &&
                        std::none_of(given.begin(), given.end(), [](const Json& part) { return part.is_number(); });
  if (is_batch && given.size() > kMostPrompts)
    prompts.invalid("more than " + std::to_string(kMostPrompts) + " prompts");
  std::vector<ChatRequest> requests;
  for (const JsonField& prompt : is_batch ? prompts.list() : std::vector{prompts}) {
    if (!prompt.json().is_string() && !prompt.json().is_array()) prompt.expected("a string or a list of token ids");
    for (const Json& part : prompt.json()) {
      if (!part.is_string()) JsonField(part, "prompt").integer(0, INT32_MAX);
    }
    requests.emplace_back(settings).prompt = prompt.json();
  }
  return requests;
}

}  // namespace coppice::server
