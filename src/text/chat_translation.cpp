#include "text/chat_translation.h"

#include <nlohmann/json.hpp>

#include "text/chat_messages.h"

namespace coppice {
namespace {

const std::string& content_of(const Json& message) { return message["content"].get_ref<const std::string&>(); }

void describe_tools(Json& messages, const Json& tools) {
  std::string text = "You can call these tools by replying with {\"name\": ..., \"arguments\": {...}}:";
  for (const Json& tool : tools) text += "\n" + json_text(tool["function"]);
  add_instruction(messages, text);
}

void fit_arguments(Json& arguments, const ChatDialect& dialect) {
  if (arguments.is_string() && !dialect.text_arguments) arguments = Json{{"arguments", std::move(arguments)}};
  if (arguments.is_object() && !dialect.object_arguments) arguments = json_text(arguments);
}

// Adds an assistant message that makes calls, as several messages if need be.
void add_calling_message(Json message, const ChatDialect& dialect, Json& out) {
  Json calls = std::move(message["tool_calls"]);
  message.erase("tool_calls");
  if (!dialect.calls) {
    for (const Json& call : calls) append_paragraph(message, json_text(call["function"]));
    return out.push_back(std::move(message));
  }
  if (!dialect.text_with_calls && !content_of(message).empty()) {
    out.push_back(make_message("assistant", content_of(message)));
    message["content"] = "";
  }
  for (Json& call : calls) {
    fit_arguments(call["function"]["arguments"], dialect);
    message["tool_calls"].push_back(std::move(call));
    if (!dialect.parallel_calls) out.push_back(std::exchange(message, make_message("assistant", "")));
  }
  if (dialect.parallel_calls) out.push_back(std::move(message));
}

// Gives each message a role and a form that the template renders.
Json fit_roles(Json messages, const ChatDialect& dialect) {
  Json out = Json::array();
  const bool first_system = messages.size() == 1 ? dialect.lone_system : dialect.system;
  bool after_calls = false;
  for (Json& message : messages) {
    const std::string role = message["role"];
    if (message.contains("reasoning_content") && dialect.reasoning_key != "reasoning_content") {
      const Json reasoning = std::move(message["reasoning_content"]);
      message.erase("reasoning_content");
      message[dialect.reasoning_key] = reasoning;
    }
    if (role == "user" && !dialect.user_names) {
      const std::string name = message.value("name", "");
      if (!name.empty() && name != role) message["content"] = name + ": " + content_of(message);
    }
    if (role != "tool") after_calls = message.contains("tool_calls");

    if (role == "system" && !(out.empty() ? first_system : dialect.late_system)) {
      out.push_back(make_message("user", content_of(message)));
    } else if (role == "tool" && !(after_calls ? dialect.results : dialect.stray_results)) {
      out.push_back(make_message("user", "Tool result:\n" + content_of(message)));
    } else if (message.contains("tool_calls")) {
      add_calling_message(std::move(message), dialect, out);
    } else {
      out.push_back(std::move(message));
    }
  }
  return out;
}

// Joins neighbours of one role, and lets the user speak first.
Json take_turns(Json messages) {
  Json out = Json::array();
  for (Json& message : messages) {
    const bool opens = out.empty() || (out.size() == 1 && out[0]["role"] == "system");
    if (opens && message["role"] == "assistant") out.push_back(make_message("user", ""));
    if (!out.empty() && out.back()["role"] == message["role"] && message["role"] != "tool" &&
        !out.back().contains("tool_calls") && !message.contains("tool_calls")) {
      append_paragraph(out.back(), content_of(message));
    } else {
      out.push_back(std::move(message));
    }
  }
  return out;
}

}  // namespace

Json translate_messages(Json messages, const Json& tools, const ChatDialect& dialect) {
  if (!tools.is_null() && !dialect.tools) describe_tools(messages, tools);
  messages = fit_roles(std::move(messages), dialect);
  if (!dialect.free_order) messages = take_turns(std::move(messages));
  if (!dialect.string_content) wrap_content_in_parts(messages);
  return messages;
}

}  // namespace coppice
