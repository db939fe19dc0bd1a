#include "text/chat_messages.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_content.h"
#include "text/chat_pictures.h"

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

// Such an integer is parsed as a float, and so loses digits.
bool has_integer_past_64_bits(const Json& json) {
  if (json.is_structured()) return std::any_of(json.begin(), json.end(), has_integer_past_64_bits);
  return json.is_number_float() && std::abs(json.get<double>()) >= 0x1p63;
}

Json read_call_arguments(const JsonField& arguments) {
  if (!arguments.given()) return Json::object();
  if (arguments.json().is_object()) return arguments.json();
  if (!arguments.json().is_string()) return json_text(arguments.json());
  const std::string& text = arguments.string();
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) return Json::object();
  try {
    Json parsed = parse_json(text, "arguments");
    // The message, the call and the lists around them add to the depth.
    if (parsed.is_object() && !nested_deeper_than(parsed, kMaxJsonDepth / 2) && !has_integer_past_64_bits(parsed))
      return parsed;
  } catch (const Error&) {
    // The model wrote this in an earlier turn, perhaps cut short. It is history, not a mistake in this request.
  }
  return text;
}

// The function of a tool or of a call, which may be given without its wrapper.
JsonField function_of(const JsonField& entry) {
  return entry["function"].given() || !entry["name"].given() ? entry["function"] : entry;
}

// Some clients number their calls.
std::string read_id(const JsonField& id) { return id.json().is_number() ? id.json().dump() : id.string(); }

Json read_tool_call(const JsonField& call) {
  const bool is_custom = call["custom"].given();
  const JsonField function = is_custom ? call["custom"] : function_of(call);
  Json result = Json::object();
  if (call["id"].given()) result["id"] = read_id(call["id"]);
  result["type"] = "function";
  Json& called = result["function"];
  called["name"] = function["name"].string();
  called["arguments"] =
      is_custom ? Json{{"input", function["input"].string_or_empty()}} : read_call_arguments(function["arguments"]);
  return result;
}

std::string read_earlier_thought(const JsonField& message) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (message[key].json().is_string() && !message[key].string().empty()) return message[key].string();
  }
  std::string thought;
  if (message["content"].json().is_array()) {
    for (const JsonField& part : message["content"].list()) thought += thought_text(part);
  }
  return thought;
}

void read_assistant_fields(const JsonField& message, Json& result) {
  if (std::string thought = read_earlier_thought(message); !thought.empty()) {
    result["reasoning_content"] = std::move(thought);
  }
  result["content"].get_ref<std::string&>() += message["refusal"].string_or_empty();
  if (message["function_call"].given()) result["tool_calls"].push_back(read_tool_call(message["function_call"]));
  for (const JsonField& call : message["tool_calls"].list_or_empty()) {
    result["tool_calls"].push_back(read_tool_call(call));
  }
}

bool is_assistant_field(std::string_view key) {
  return key == "tool_calls" || key == "function_call" || key == "refusal" || key == "thinking" || key == "reasoning" ||
         key == "reasoning_content";
}

Json read_message(const JsonField& message, Media media) {
  const std::string role = read_role(message["role"]);
  const JsonField content = message["content"];
  const bool is_bare_value = role == "tool" && (content.json().is_number() || content.json().is_boolean());
  Json result = make_message(role, "");
  auto& fields = result.get_ref<Json::object_t&>();
  fields.reserve(message.json().size() + 2);  // Growing would copy every value.
  const bool is_assistant = role == "assistant";
  const bool keeps_pictures = !is_assistant && role != "system";
  for (const JsonField& picture : message["images"].list_or_empty())
    append_paragraph(result,
                     keeps_pictures ? picture_content(picture, media) : Json(media_note(picture, "image", media)));
  append_paragraph(result, is_bare_value    ? Json(content.json().dump())
                           : keeps_pictures ? read_content(content, media, "")
                                            : Json(content_text(content, media, "")));
  if (is_assistant) read_assistant_fields(message, result);
  // Text under a misspelt key must not pass for an empty message.
  if (!message.json().contains("content") && result == make_message(role, "") &&
      has_stray_text(message.json(), {"role", "name", "id", "tool_call_id"})) {
    content.expected("a string, null or a list of parts");
  }
  for (const auto& [key, field] : message.members()) {
    const Json& value = field.json();
    if (key == "role" || key == "content" || key == "images" || value.is_null() || (value.is_array() && value.empty()))
      continue;
    if (key == "audio") {
      append_paragraph(result, media_note(field, key, media));
    } else if (!is_assistant_field(key)) {
      fields.emplace_back(key, key == "name" || key == "tool_call_id" ? Json(read_id(field)) : value);
    } else if (!is_assistant && value != "") {
      field.invalid("only an assistant message can have this");
    }
  }
  return result;
}

Speaker speaker_of_message(const JsonField& message) {
  const std::string role = read_role(message["role"]);
  return role == "user"     ? Speaker::kUser
         : role == "system" ? Speaker::kSystem
         : role == "tool"   ? Speaker::kTool
                            : Speaker::kAssistant;
}

}  // namespace

Json normalize_messages(const Json& messages) {
  const JsonField field(messages, "messages");
  field.check_depth();
  Json result = Json::array();
  const std::vector<JsonField> entries = field.list();
  const JsonField* newest = find_new_message(entries, speaker_of_message);
  for (const JsonField& entry : entries) {
    Json message = read_message(entry, &entry == newest ? Media::kRefuse : Media::kNote);
    if (result.size() == 1 && result[0]["role"] == "system" && message["role"] == "system") {
      append_paragraph(result[0], std::move(message["content"]));
    } else {
      result.push_back(std::move(message));
    }
  }
  if (result.empty()) field.invalid("there must be at least one message");
  return result;
}

const JsonField* find_new_message(std::span<const JsonField> messages, Speaker (*speaker_of)(const JsonField&)) {
  const JsonField* last = nullptr;
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    const Speaker speaker = speaker_of(*message);
    if (speaker == Speaker::kSystem) continue;
    if (last != nullptr) return speaker == Speaker::kTool ? nullptr : last;
    if (speaker != Speaker::kUser) return nullptr;
    last = &*message;
  }
  return last;
}

bool has_new_picture(const Json& messages) {
  const std::vector<JsonField> entries = JsonField(messages, "messages").list();
  const JsonField* newest = find_new_message(entries, speaker_of_message);
  return newest != nullptr && newest->json()["content"].is_array();
}

Json normalize_tools(const Json& tools) {
  Json result;
  if (tools.is_null()) return result;
  const JsonField field(tools, "tools");
  field.check_depth();
  for (const JsonField& tool : field.list()) {
    if (const JsonField type = tool["type"]; type.given() && type.string() != "function") {
      tool.unsupported(fmt::format("a tool of type '{:.40}'", type.string()));
    }
    const JsonField function = function_of(tool);
    if (function["name"].string().empty()) function["name"].expected("a name");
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

Json make_message_of(std::string_view role, Json content) {
  Json message = make_message(role, "");
  message["content"] = std::move(content);
  return message;
}

Json make_call(std::string_view id, std::string_view name, std::string_view arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

void wrap_content_in_parts(Json& messages) {
  for (Json& message : messages) {
    message["content"] = Json::array({Json{{"type", "text"}, {"text", std::move(message["content"])}}});
  }
}

void add_instruction(Json& messages, std::string_view text) {
  if (messages[0]["role"] != "system") messages.insert(messages.begin(), make_message("system", ""));
  append_paragraph(messages[0], text);
}

void append_paragraph(Json& message, Json content) { append_content(message["content"], std::move(content), "\n\n"); }

}  // namespace coppice
