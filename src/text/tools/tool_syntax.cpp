#include "text/tools/tool_syntax.h"

#include <nlohmann/json.hpp>

#include "text/harmony.h"

namespace coppice {
namespace {

// With the spaces that Python puts in, as models have seen it.
std::string spaced_literal(const Json& value, bool python) {
  if (python && value.is_null()) return "None";
  if (python && value.is_boolean()) return value == true ? "True" : "False";
  if (!value.is_structured()) return json_text(value);
  std::string text;
  for (const auto& item : value.items()) {
    if (!text.empty()) text += ", ";
    if (value.is_object()) text += spaced_literal(item.key(), python) + ": ";
    text += spaced_literal(item.value(), python);
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

std::string python_call(const Json& function) {
  const Json& arguments = function["arguments"];
  std::string text = arguments.is_string() ? arguments.get<std::string>() : "";
  if (arguments.is_object()) {
    for (const auto& item : arguments.items()) {
      text += (text.empty() ? "" : ", ") + item.key() + "=" + spaced_literal(item.value(), true);
    }
  }
  return function["name"].get<std::string>() + "(" + text + ")";
}

}  // namespace

std::vector<std::string> ToolSyntax::markup() const {
  std::vector<std::string> markers = openers;
  if (!closer.empty()) markers.push_back(closer);
  if (form == Form::kBareKeys) markers.emplace_back(kQuote);
  if (form == Form::kNamedJson) markers.insert(markers.end(), {"[CALL_ID]", "[ARGS]"});
  return markers;
}

ToolSyntax find_tool_syntax(std::string_view chat_template, FunctionRef<bool(std::string_view)> has_token) {
  using Form = ToolSyntax::Form;
  const auto uses = [&](std::string_view marker) { return chat_template.find(marker) != std::string_view::npos; };
  if (harmony::is_used_by(chat_template)) return {Form::kHarmony, {std::string(harmony::kCallOpener)}};
  if (uses("<|tool_call>")) return {Form::kBareKeys, {"<|tool_call>"}, "<tool_call|>"};
  if (uses("<tool_call>")) return {uses("<function=") ? Form::kXml : Form::kJson, {"<tool_call>"}, "</tool_call>"};
  if (uses("<|tool_call|>")) return {Form::kJsonList, {"<|tool_call|>", "<tool_call>"}};
  if (uses("[TOOL_CALLS]")) {
    return {
        .form = uses("[ARGS]") ? Form::kNamedJson : Form::kJsonList, .openers = {"[TOOL_CALLS]"}, .short_ids = true};
  }
  if (uses("<|tool_call_start|>") || has_token("<|tool_call_start|>")) {
    return {Form::kPython, {"<|tool_call_start|>"}, "<|tool_call_end|>"};
  }
  return {.is_taught = !uses("tools")};
}

std::string write_json_call(const Json& call) { return spaced_literal(call["function"], false); }

std::string write_call_list(const ToolSyntax& syntax, const Json& calls) {
  std::string text;
  for (const Json& call : calls) {
    if (!text.empty()) text += ", ";
    text += syntax.form == ToolSyntax::Form::kPython ? python_call(call["function"]) : write_json_call(call);
  }
  return "[" + text + "]";
}

}  // namespace coppice
