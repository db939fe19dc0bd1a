#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/json.h"

namespace coppice {

// How a model writes tool calls.
struct ToolSyntax {
  enum class Form {
    kJson,       // {"name": "f", "arguments": {"a": 1}}
    kJsonList,   // A list of those.
    kNamedJson,  // f[ARGS]{"a": 1}, with or without [CALL_ID] and an id after the name.
    kXml,        // <function=f><parameter=a>1</parameter></function>, with strings bare.
    kBareKeys,   // call:f{a:1}, with strings between two kQuote.
    kPython,     // [f(a=1), g()]
    kHarmony,    // A message to functions.f. The model's spelling and the answer's differ: see harmony.h.
  };
  static constexpr std::string_view kQuote = "<|\"|>";
  // Where there are no openers, a call is JSON that starts with one of these and the name of a declared tool.
  static constexpr std::string_view kBareOpenings[] = {R"({"name":)", R"({"type": "function", "name":)"};

  Form form = Form::kJson;
  std::vector<std::string> openers{};  // Any of these starts a call or a list; the first is the proper one.
  std::string closer{};
  bool short_ids = false;  // Its template takes only ids of nine letters and digits.
  bool is_taught = false;  // The model has none of its own, and knows this one only from its prompt.

  // All its markers, which may be special tokens.
  std::vector<std::string> markup() const;
};

// Goes by the markers in the template, or else in the vocabulary.
ToolSyntax find_tool_syntax(std::string_view chat_template, FunctionRef<bool(std::string_view)> has_token);

// A normalised call in the JSON form, without its markers.
std::string write_json_call(const Json& call);

// What stands between the markers for these normalised calls, in a syntax that lists them.
std::string write_call_list(const ToolSyntax& syntax, const Json& calls);

}  // namespace coppice
