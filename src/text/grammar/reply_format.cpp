#include "text/grammar/reply_format.h"

#include "text/grammar/schema.h"

namespace coppice {
namespace {

Json format_of(const char* type, const char* key, Json value) {
  Json format;
  format["type"] = type;
  format[key] = std::move(value);
  return format;
}

Json exact_text(const std::string& text) { return format_of("const_string", "value", text); }
Json in_sequence(Json::array_t parts) { return format_of("sequence", "elements", std::move(parts)); }
Json one_of(Json::array_t choices) { return format_of("or", "elements", std::move(choices)); }
Json maybe(Json part) { return format_of("optional", "content", std::move(part)); }
Json spaced_json(const Json& schema) { return format_of("spaced_json", "json_schema", spell_out_schema(schema)); }

Json styled_json(const Json& schema, const char* style) {
  Json format = format_of("json_schema", "json_schema", spell_out_schema(schema));
  format["style"] = style;
  format["max_whitespace_cnt"] = 1;
  return format;
}

Json enclosed(const std::string& begin, Json content, const std::string& end) {
  Json tag = format_of("tag", "begin", begin);
  tag["content"] = std::move(content);
  tag["end"] = end;
  return tag;
}

Json python_argument(const std::string& name, Json schema, const Json& parameters) {
  if (schema.is_object() && schema.value("type", Json()) == "boolean" && !schema.contains("const") &&
      !schema.contains("enum")) {
    return one_of({exact_text(name + "=True"), exact_text(name + "=False")});
  }
  for (const char* key : {"$defs", "definitions"}) {
    if (schema.is_object() && parameters.contains(key)) schema[key] = parameters[key];
  }
  return in_sequence({exact_text(name + "="), spaced_json(schema)});
}

// In their declared order. Any argument up to the first required one may come first.
Json python_arguments(const Json& schema) {
  const Json parameters = spell_out_schema(schema);
  const Json properties = parameters.value("properties", Json());
  if (!properties.is_object()) return format_of("regex", "pattern", R"re((\w+=([^)"]|"([^"\\]|\\.)*")+)?)re");
  const Json required = parameters.value("required", Json());
  Json::array_t choices = {exact_text("")};
  Json::array_t later;
  for (auto property = properties.rbegin(); property != properties.rend(); ++property) {
    const bool is_required = std::count(required.begin(), required.end(), property.key()) > 0;
    const Json argument = python_argument(property.key(), *property, parameters);
    if (is_required) choices.clear();
    Json::array_t parts = later;
    parts.insert(parts.begin(), argument);
    choices.push_back(in_sequence(std::move(parts)));
    const Json following = in_sequence({exact_text(", "), argument});
    later.insert(later.begin(), is_required ? following : maybe(following));
  }
  return one_of(std::move(choices));
}

class CallFormats {
 public:
  CallFormats(const ChatRequest& request, const ToolSyntax& syntax, bool loose)
      : syntax_(syntax), single_(!request.parallel_calls || !request.forced_tool.empty()) {
    Json::array_t calls;
    for (const Json& tool : request.tools) {
      const Json& function = tool["function"];
      if (!request.forced_tool.empty() && function["name"] != request.forced_tool) continue;
      Json parameters = function.value("parameters", Json());
      if (parameters.is_null()) parameters["properties"] = Json::object();
      const bool is_let_off = loose || !is_small_enough_to_enforce(parameters);
      if (is_let_off && function.value("strict", Json()) != true) parameters = Json::object();
      parameters["type"] = "object";
      calls.push_back(call(function["name"].get<std::string>(), parameters));
    }
    if (is_list()) {
      Json list = format_of("tags_with_separator", "tags", std::move(calls));
      list.update({{"separator", ", "}, {"at_least_one", true}, {"stop_after_first", single_}});
      calls = {enclosed("[", std::move(list), "]")};
    }
    for (const std::string& opener : syntax.openers.empty() ? std::vector<std::string>{""} : syntax.openers) {
      for (Json tag : calls) {
        tag["begin"] = opener + padding() + tag["begin"].get<std::string>();
        tag["end"] = tag["end"].get<std::string>() + padding() + syntax.closer;
        const Json trigger = opener.empty() ? tag["begin"] : Json(opener);
        if (std::ranges::count(triggers_, trigger) == 0) triggers_.push_back(trigger);
        tags_.push_back(std::move(tag));
      }
    }
  }

  Json among_text() const {
    Json format = format_of("triggered_tags", "tags", tags_);
    format.update({{"triggers", triggers_}, {"stop_after_first", single_}});
    return format;
  }

  Json alone() const {
    Json format = format_of("tags_with_separator", "tags", tags_);
    format.update({{"separator", syntax_.openers.empty() ? "\n" : padding()},
                   {"at_least_one", true},
                   {"stop_after_first", single_ || is_list()}});
    return format;
  }

 private:
  using Form = ToolSyntax::Form;

  bool is_list() const { return syntax_.form == Form::kJsonList || syntax_.form == Form::kPython; }
  std::string padding() const { return syntax_.closer.starts_with("</") ? "\n" : ""; }

  Json call(const std::string& name, const Json& parameters) const {
    switch (syntax_.form) {
      case Form::kXml:
        return enclosed("<function=" + name + ">\n",
                        in_sequence({styled_json(parameters, "qwen_xml"), maybe(exact_text("\n"))}), "</function>");
      case Form::kBareKeys:
        return enclosed("call:" + name, styled_json(parameters, "gemma"), "");
      case Form::kPython:
        return enclosed(name + "(", python_arguments(parameters), ")");
      case Form::kNamedJson:
        return enclosed(name + "[ARGS]", spaced_json(parameters), "");
      default:
        return enclosed(
            "{\"name\": " + Json(name).dump() + ", \"" + syntax_.arguments_key + "\": ", spaced_json(parameters), "}");
    }
  }

  const ToolSyntax& syntax_;
  bool single_;
  Json::array_t tags_;
  Json::array_t triggers_;
};

}  // namespace

Json reply_format(const ChatRequest& request, const ToolSyntax& syntax, const ThoughtMarkers& markers,
                  ThoughtState thought, bool loose) {
  Json::array_t answers;
  if (!request.must_call && !request.schema.is_null()) answers.push_back(spaced_json(request.schema));
  if (!request.must_call && !request.grammar.empty())
    answers.push_back(format_of("grammar", "grammar", request.grammar));
  if (!request.tools.is_null()) {
    const CallFormats calls(request, syntax, loose);
    if (answers.empty() && !request.must_call) return calls.among_text();
    answers.push_back(calls.alone());
  }
  if (answers.empty()) return nullptr;
  Json answer = one_of(std::move(answers));
  if (markers.close.empty() || thought == ThoughtState::kClosed) return answer;
  const bool is_open = thought == ThoughtState::kOpen;
  Json thinking = in_sequence({enclosed(is_open ? "" : markers.open, {{"type", "any_text"}}, markers.close),
                               format_of("regex", "pattern", "\\n{0,2}")});
  return in_sequence({is_open ? thinking : maybe(thinking), std::move(answer)});
}

}  // namespace coppice
