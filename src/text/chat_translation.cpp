#include "text/chat_translation.h"

#include <algorithm>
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

// Each message has one call by now. Where several follow one another, each gets its result straight after it.
Json pair_results_with_calls(Json messages) {
  Json out = Json::array();
  for (Json& message : messages) {
    auto place = out.end();
    if (message["role"] == "tool" && message.contains("tool_call_id")) {
      const auto is_its_call = [&](const Json& earlier) {
        return earlier.contains("tool_calls") &&
               earlier["tool_calls"][0].value("id", Json()) == message["tool_call_id"];
      };
      const auto ends_search = [&](const Json& earlier) {
        return is_its_call(earlier) || !(earlier.contains("tool_calls") || earlier["role"] == "tool");
      };
      const auto found = std::find_if(out.rbegin(), out.rend(), ends_search);
      if (found != out.rend() && is_its_call(*found)) {
        place = std::find_if(found.base(), out.end(), [](const Json& later) { return later["role"] != "tool"; });
      }
    }
    out.insert(place, std::move(message));
  }
  return out;
}

void spell_out_defaults(Json& function) {
  if (!function.contains("parameters") || !function["parameters"].contains("properties")) return;
  for (Json& parameter : function["parameters"]["properties"]) {
    const bool has_choices = parameter.contains("enum") || parameter.contains("oneOf");
    if (!has_choices || !parameter.contains("default") || parameter["default"].is_string()) continue;
    parameter["default"] = json_text(parameter["default"]);
  }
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
  if (!dialect.grouped_results) messages = pair_results_with_calls(std::move(messages));
  if (!dialect.free_order) messages = take_turns(std::move(messages));
  if (!dialect.string_content) wrap_content_in_parts(messages);
  return messages;
}

Json translate_tools(Json tools, const ChatDialect& dialect) {
  for (Json& tool : tools) {
    Json& function = tool["function"];
    if (!dialect.undescribed_tools && function["description"].is_null()) function["description"] = "";
    if (!dialect.typed_defaults) spell_out_defaults(function);
  }
  return tools;
}

}  // namespace coppice
