#include "server/ollama/ollama_request.h"

#include "server/protocols/protocol.h"
#include "text/chat_messages.h"

namespace coppice::server {
namespace {

// As the fields of Chat Completions. Options about loading, such as num_ctx and num_gpu, are the server's to decide.
Json ollama_settings(const JsonField& body) {
  Json settings = Json::object();
  if (const JsonField options = body["options"]; options.given()) {
    settings = shared_chat_fields(options.object());
    settings["repeat_penalty"] = options["repeat_penalty"].json();
    // Both -1 and -2 mean until the window is full, and 0 is what some clients send for unset.
    if (const JsonField limit = options["num_predict"]; limit.given() && limit.limit(-2) > 0)
      settings["max_tokens"] = limit.json();
  }
  if (const JsonField format = body["format"]; format.json() == "json") {
    settings["response_format"] = {{"type", "json_object"}};
  } else if (format.json().is_object()) {
    settings["json_schema"] = format.json();
  } else if (format.given() && format.json() != "") {
    format.expected(R"("json" or a JSON Schema)");
  }
  if (const JsonField think = body["think"]; think.json().is_string()) {
    settings["reasoning_effort"] = think.json();
  } else if (think.given()) {
    settings["chat_template_kwargs"] = {{"enable_thinking", think.boolean()}};
  }
  if (body["logprobs"].boolean_or(false))
    settings.update({{"logprobs", true}, {"top_logprobs", body["top_logprobs"].json()}});
  return settings;
}

Json from_ollama_message(const JsonField& message) {
  Json result = message.object();
  for (const auto& [theirs, ours] : {std::pair{"thinking", "reasoning_content"}, {"tool_name", "name"}}) {
    if (message[theirs].given() && message[theirs].json() != "") result[ours] = message[theirs].json();
    result.erase(theirs);
  }
  return result;
}

// As in Ollama, the oldest turns give way when the window is full.
ChatRequest ollama_conversation(const JsonField& body, Json messages, Json settings) {
  settings["messages"] = std::move(messages);
  ChatRequest request = parse_chat_request(settings, "", UnknownFields::kIgnore);
  request.may_truncate = body["truncate"].boolean_or(true);
  continue_by_default(request);
  return request;
}

}  // namespace

ChatRequest read_ollama_chat_request(const JsonField& body) {
  Json messages = Json::array();
  for (const JsonField& message : body["messages"].list()) messages.push_back(from_ollama_message(message));
  Json settings = ollama_settings(body);
  settings["tools"] = body["tools"].json();
  return ollama_conversation(body, std::move(messages), std::move(settings));
}

ChatRequest read_ollama_generate_request(const JsonField& body) {
  for (const char* key : {"template", "context"}) {
    if (!body[key].json().empty() && body[key].json() != "") body[key].unsupported("this field");
  }
  const std::string prompt = body["prompt"].string_or_empty();
  if (body["raw"].boolean_or(false) || !body["suffix"].string_or_empty().empty()) {
    if (!body["images"].json().empty()) body["images"].unsupported("a picture in a raw prompt");
    ChatRequest request;
    parse_reply_settings(ollama_settings(body), UnknownFields::kIgnore, request);
    request.prompt = prompt;
    return request;
  }
  Json messages = Json::array();
  if (const std::string system = body["system"].string_or_empty(); !system.empty())
    messages.push_back(make_message("system", system));
  messages.emplace_back(make_message("user", prompt))["images"] = body["images"].json();
  return ollama_conversation(body, std::move(messages), ollama_settings(body));
}

}  // namespace coppice::server
