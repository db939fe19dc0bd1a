#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <deque>

#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/chat_request.h"

namespace coppice {
namespace {

// Services insist that each result names a call of the turn before it. Old-style calls have no ids, and a result may
// have lost its call.
Json write_messages(Json messages, std::string_view thought_key) {
  std::deque<std::string> made_ids;
  bool after_calls = false;
  for (int count = 0; Json & message : messages) {
    if (message["role"] == "tool") {
      replace_pictures_by_notes(message);  // Services take none in a result.
      if (!message.contains("tool_call_id") && !made_ids.empty()) {
        message["tool_call_id"] = std::move(made_ids.front());
        made_ids.pop_front();
      }
      if (!after_calls) message = make_message("user", "Tool result:\n" + message["content"].get<std::string>());
      continue;
    }
    made_ids.clear();
    after_calls = message.contains("tool_calls");
    if (message.contains("reasoning_content")) {
      Json thought = std::move(message["reasoning_content"]);
      message.erase("reasoning_content");
      if (after_calls) message[std::string(thought_key)] = std::move(thought);
    }
    if (!after_calls) continue;
    for (Json& call : message["tool_calls"]) {
      if (!call.contains("id")) call["id"] = made_ids.emplace_back(fmt::format("call{:05}", ++count));
      Json& arguments = call["function"]["arguments"];
      if (!arguments.is_string()) arguments = json_text(arguments);
    }
  }
  return messages;
}

void write_thinking(const ChatRequest& request, Json& body) {
  Json variables = request.template_variables;
  const Json enabled = request.thinking_was_asked ? variables.value("enable_thinking", Json()) : Json();
  if (enabled == false) {
    body["reasoning_effort"] = "none";
  } else if (enabled == true || variables.contains("reasoning_effort")) {
    body["reasoning_effort"] = variables.value("reasoning_effort", Json("medium"));
  }
  variables.erase("enable_thinking");
  variables.erase("reasoning_effort");
  if (!variables.empty()) body["chat_template_kwargs"] = std::move(variables);
}

}  // namespace

Json write_chat_request(const ChatRequest& request, std::string_view thought_key) {
  constexpr size_t kRoomForFields = 48;  // An object that grows copies every value.
  Json body = Json::object();
  body.get_ref<Json::object_t&>().reserve(kRoomForFields);
  body["messages"] = write_messages(request.messages, thought_key);
  const auto write = [&]<class Number>(const SamplingField& field, const std::optional<Number>& setting) {
    if (setting)
      body[field.name] = std::is_integral_v<Number> ? Json(*setting) : Json(json_number(static_cast<float>(*setting)));
  };
  visit_sampling_fields(write, request.sampling);
  if (request.max_tokens && request.max_tokens != INT_MAX) body["max_completion_tokens"] = *request.max_tokens;
  if (request.seed) body["seed"] = static_cast<int64_t>(*request.seed);
  if (!request.stop.empty()) body["stop"] = request.stop;
  if (request.ignore_eos) body["ignore_eos"] = true;
  if (request.continues_reply && request.continuing_was_asked) body["continue_final_message"] = true;
  for (const auto& [token, bias] : request.logit_bias) {
    body["logit_bias"][std::to_string(token)] = json_number(std::max(bias, -100.0F));
  }
  write_thinking(request, body);
  if (!request.verbosity.empty()) body["verbosity"] = request.verbosity;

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
  body.update(request.service_fields);
  return body;
}

}  // namespace coppice
