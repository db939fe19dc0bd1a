#include "text/chat_messages.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/json_field.h"

namespace coppice {
namespace {

std::string read_role(const JsonField& role) {
  const std::string& name = role.string();
  if (name == "developer") return "system";
  if (name == "function" || name == "ipython") return "tool";
  if (name != "system" && name != "user" && name != "assistant" && name != "tool") {
    role.expected("system, developer, user, assistant or tool");
  }
  return name;
}

std::string read_content(const JsonField& content) {
  if (!content.given()) return "";
  if (content.json().is_string()) return content.string();
  if (!content.json().is_array()) content.expected("a string, null or a list of text parts");
  std::string text;
  for (const JsonField& part : content.list()) {
    const std::string& type = part["type"].string();
    if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal") {
      part.unsupported(fmt::format("content of type '{:.40}'", type));
    }
    text += part[type == "refusal" ? "refusal" : "text"].string();
  }
  return text;
}

Json read_call_arguments(const JsonField& arguments) {
  if (!arguments.given()) return Json::object();
  if (arguments.json().is_object()) return arguments.json();
  if (!arguments.json().is_string()) arguments.expected("an object, or a string of JSON");
  const std::string& text = arguments.string();
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) return Json::object();
  try {
    Json parsed = parse_json(text, "arguments");
    // The message, the call and the lists around them add to the depth.
    if (parsed.is_object() && !nested_deeper_than(parsed, kMaxJsonDepth / 2)) return parsed;
  } catch (const Error&) {
    // The model wrote this in an earlier turn, perhaps cut short. It is history, not a mistake in this request.
  }
  return text;
}

// The function of a tool or of a call, which may be given without its wrapper.
JsonField function_of(const JsonField& entry) {
  if (const JsonField type = entry["type"]; type.given() && type.string() != "function") {
    entry.unsupported(fmt::format("a tool of type '{:.40}'", type.string()));
  }
  JsonField function = entry["function"].given() || !entry["name"].given() ? entry["function"] : entry;
  if (function["name"].string().empty()) function["name"].expected("a name");
  return function;
}

Json read_tool_call(const JsonField& call) {
  const JsonField function = function_of(call);
  Json result = Json::object();
  if (call["id"].given()) result["id"] = call["id"].string();
  result["type"] = "function";
  result["function"] = {{"name", function["name"].string()}, {"arguments", read_call_arguments(function["arguments"])}};
  return result;
}

void read_assistant_fields(const JsonField& message, Json& result) {
  for (const char* key : {"thinking", "reasoning", "reasoning_content"}) {
    if (message[key].given() && !message[key].string().empty()) result["reasoning_content"] = message[key].string();
  }
  if (message["refusal"].given()) result["content"].get_ref<std::string&>() += message["refusal"].string();
  if (message["function_call"].given()) result["tool_calls"].push_back(read_tool_call(message["function_call"]));
  if (!message["tool_calls"].given()) return;
  for (const JsonField& call : message["tool_calls"].list()) result["tool_calls"].push_back(read_tool_call(call));
}

Json read_message(const JsonField& message) {
  const std::string role = read_role(message["role"]);
  Json result = make_message(role, read_content(message["content"]));
  const bool is_assistant = role == "assistant";
  if (is_assistant) read_assistant_fields(message, result);
  // Text under a misspelt key must not pass for an empty message.
  if (!message.json().contains("content") && result == make_message(role, "")) {
    message["content"].expected("a string, null or a list of text parts");
  }
  for (const auto& [key, value] : message.json().get_ref<const Json::object_t&>()) {
    if (key == "role" || key == "content" || value.is_null() || (value.is_array() && value.empty())) continue;
    if (key == "audio" || key == "images") message[key].unsupported("input other than text");
    if (key == "tool_calls" || key == "function_call" || key == "refusal" || key == "thinking" || key == "reasoning" ||
        key == "reasoning_content") {
      if (!is_assistant && value != "") message[key].invalid("only an assistant message can have this");
    } else {
      result[key] = key == "name" || key == "tool_call_id" ? Json(message[key].string()) : value;
    }
  }
  return result;
}

}  // namespace

Json normalize_messages(const Json& messages) {
  const JsonField field(messages, "messages");
  field.check_depth();
  Json result = Json::array();
  for (const JsonField& entry : field.list()) {
    Json message = read_message(entry);
    if (result.size() == 1 && result[0]["role"] == "system" && message["role"] == "system") {
      append_paragraph(result[0], message["content"].get_ref<const std::string&>());
    } else {
      result.push_back(std::move(message));
    }
  }
  if (result.empty()) field.invalid("there must be at least one message");
  return result;
}

Json normalize_tools(const Json& tools) {
  Json result;
  if (tools.is_null()) return result;
  const JsonField field(tools, "tools");
  field.check_depth();
  for (const JsonField& tool : field.list()) {
    const JsonField function = function_of(tool);
    if (function["description"].given()) function["description"].string();
    if (function["parameters"].given()) function["parameters"].object();
    Json wrapped = tool.json();
    if (!tool["function"].given()) {
      wrapped.erase("type");
      wrapped.erase("function");
      wrapped = {{"type", "function"}, {"function", std::move(wrapped)}};
    }
    wrapped["type"] = "function";
    result.push_back(std::move(wrapped));
  }
  return result;
}

void check_template_variables(const Json& variables, std::string_view path) {
  if (variables.is_null()) return;
  const JsonField field(variables, std::string(path));
  field.check_depth();
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (field.object().contains(name)) field[name].invalid("this cannot be set as a template variable");
  }
  if (field["enable_thinking"].given()) field["enable_thinking"].boolean();
}

Json make_message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

Json make_call(std::string_view id, std::string_view name, std::string_view arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

void wrap_content_in_parts(Json& messages) {
  for (Json& message : messages) {
    message["content"] = Json::array({Json{{"type", "text"}, {"text", std::move(message["content"])}}});
  }
}

void append_paragraph(Json& message, std::string_view text) {
  auto& content = message["content"].get_ref<std::string&>();
  if (!content.empty() && !text.empty()) content += "\n\n";
  content += text;
}

}  // namespace coppice
