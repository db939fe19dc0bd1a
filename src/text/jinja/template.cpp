#include "text/jinja/template.h"

#include <nlohmann/json.hpp>

#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace coppice::jinja {
namespace {

bool is_standard_role(const Json& role) {
  return role == "system" || role == "developer" || role == "user" || role == "assistant" || role == "tool";
}

// `depth` counts the containers around `json`; a message is at depth 1 of the conversation.
Value import_json(const Json& json, bool is_conversation, int depth) {
  if (depth > kMaxJsonDepth) reject("the template's input is nested more than {} levels deep", kMaxJsonDepth);
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), Origin::kData);
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    return Value::real(json.get<double>());
  }
  if (json.is_number()) return Value::integer(json.get<int64_t>());
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(import_json(item, is_conversation, depth + 1));
    return Value::sequence(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Entries entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    const bool is_markup = is_conversation && depth == 1 && key == "role" && is_standard_role(item);
    entries.emplace_back(Text(key, Origin::kData), is_markup ? Value::string(item.get_ref<const std::string&>())
                                                             : import_json(item, is_conversation, depth + 1));
  }
  return Value::dict(std::move(entries));
}

}  // namespace

Template::Template(std::string_view source) : program_(std::make_shared<const Block>(parse_template(source))) {}

PromptText Template::render(const Context& context) const {
  const Budget budget(context.limits);
  Entries variables;
  for (const auto& [name, text] : context.markup) set_entry(variables, Value::string(name), Value::string(text));
  for (const auto& [name, json] : context.data) {
    set_entry(variables, Value::string(name), import_json(*json, name == "messages", 0));
  }
  const Text text = evaluate_template(*program_, std::move(variables), context.now, context.limits.output_bytes);
  return {std::string(text.view()), {text.data_ranges().begin(), text.data_ranges().end()}};
}

}  // namespace coppice::jinja
