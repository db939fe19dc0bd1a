#include "text/chat_request.h"

namespace coppice {

Json write_chat_request(const ChatRequest& request) {
  Json body;
  for (Json& message : body["messages"] = request.messages) {
    message.erase("reasoning_content");
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) {
      Json& arguments = call["function"]["arguments"];
      if (!arguments.is_string()) arguments = arguments.dump();
    }
  }
  const auto set = [&](const char* key, const auto& value) {
    if (value) body[key] = *value;
  };
  set("temperature", request.temperature);
  set("top_k", request.top_k);
  set("top_p", request.top_p);
  set("min_p", request.min_p);
  set("repetition_penalty", request.repetition_penalty);
  set("presence_penalty", request.presence_penalty);
  set("frequency_penalty", request.frequency_penalty);
  set("max_completion_tokens", request.max_tokens);
  if (request.seed) body["seed"] = *request.seed;
  if (!request.stop.empty()) body["stop"] = request.stop;
  if (request.ignore_eos) body["ignore_eos"] = true;
  if (request.continues_reply) body["continue_final_message"] = true;
  for (const auto& [token, bias] : request.logit_bias)
    body["logit_bias"][std::to_string(token)] = std::max(bias, -100.0F);

  Json variables = request.template_variables;
  if (variables.contains("enable_thinking")) {
    body["reasoning_effort"] =
        variables["enable_thinking"] == false ? Json("none") : variables.value("reasoning_effort", Json("medium"));
  }
  variables.erase("enable_thinking");
  variables.erase("reasoning_effort");
  if (!variables.empty()) body["chat_template_kwargs"] = variables;

  if (!request.tools.is_null()) body["tools"] = request.tools;
  if (!request.tools.is_null() && !request.parallel_calls) body["parallel_tool_calls"] = false;
  if (request.must_call) body["tool_choice"] = "required";
  if (!request.forced_tool.empty())
    body["tool_choice"] = {{"type", "function"}, {"function", {{"name", request.forced_tool}}}};
  if (!request.schema.is_null()) {
    body["response_format"] = {{"type", "json_schema"},
                               {"json_schema", {{"name", "answer"}, {"schema", request.schema}}}};
  }
  if (!request.grammar.empty()) body["grammar"] = request.grammar;
  return body;
}

}  // namespace coppice
