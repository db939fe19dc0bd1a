#include "server/protocols/responses_object.h"

#include "base/random_id.h"

namespace coppice::server {
namespace {

void fill_in_nulls(Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) object.emplace(key, nullptr);
}

}  // namespace

Json make_response_object(const JsonField& body, const ChatRequest& request, int64_t created) {
  // The sampling settings are OpenAI's defaults, which stand only for a cloud model.
  static const Json kBlank = Json::parse(R"({
    "id": null, "object": "response", "created_at": null, "completed_at": null, "status": "in_progress", "model": null,
    "error": null, "incomplete_details": null, "output": [], "usage": null, "previous_response_id": null,
    "instructions": null, "tools": [], "tool_choice": "auto", "parallel_tool_calls": true, "truncation": "disabled",
    "text": {}, "reasoning": {}, "temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0,
    "top_logprobs": 0, "max_output_tokens": null, "max_tool_calls": null, "store": false, "background": false,
    "service_tier": "default", "metadata": {}, "safety_identifier": null, "prompt_cache_key": null, "user": null})");
  Json response = kBlank;
  response["id"] = "resp_" + random_id(24);
  response["created_at"] = created;
  response["parallel_tool_calls"] = request.parallel_calls;
  for (const char* key : {"instructions", "tools", "tool_choice", "truncation", "text", "reasoning", "temperature",
                          "top_p", "presence_penalty", "frequency_penalty", "top_logprobs", "max_output_tokens",
                          "max_tool_calls", "metadata", "safety_identifier", "prompt_cache_key", "user"}) {
    if (body[key].given()) response[key] = body[key].json();
  }
  if (Json& format = response["text"]["format"]; format.is_null()) format = {{"type", "text"}};
  fill_in_nulls(response["reasoning"], {"effort", "summary"});
  for (Json& tool : response["tools"]) {
    if (tool["type"] == "function") fill_in_nulls(tool, {"description", "parameters", "strict"});
    tool.erase("authorization");  // An MCP server's, which need not travel again.
  }
  return response;
}

}  // namespace coppice::server
