#include "text/tools/xml_values.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/schema/validator.h"
#include "text/tools/literal_reader.h"

namespace coppice {
namespace {

constexpr uint32_t kMostReadingsTried = 64;

// What the member may be, in any of the forms that the arguments can take.
std::vector<const ValueShape*> shapes_of_member(const ToolSchema& tool, std::string_view key) {
  std::vector<const ValueShape*> shapes;
  Validator validator;
  for (const ObjectShape& object : tool.shapes[tool.arguments].objects) {
    const auto member = std::ranges::find(object.members, key, &ObjectShape::Member::name);
    if (member != object.members.end()) {
      shapes.push_back(&tool.shapes[member->value]);
      continue;
    }
    uint32_t matched = 0;
    for (size_t i = 0; i < object.patterns.size(); ++i) {
      matched |= validator.matches(*object.patterns[i], key) == true ? 1U << i : 0;
    }
    const auto others = std::ranges::find(object.others, matched, &ObjectShape::Others::matched);
    if (others != object.others.end()) shapes.push_back(&tool.shapes[others->value]);
  }
  return shapes;
}

bool takes_only_strings(const ValueShape* shape) {
  return shape->literals.empty() && shape->numbers.empty() && shape->arrays.empty() && shape->objects.empty();
}

bool takes_strings(const ValueShape* shape) {
  return !shape->strings.empty() || std::ranges::any_of(shape->literals, &Json::is_string);
}

// In JSON or in Python.
std::optional<std::string> literal_in(std::string_view text) {
  const std::string ended = std::string(text) + ",";
  LiteralReader reader(ended, true);
  std::string json;
  try {
    reader.value(json);
    if (reader.next_is(",") && reader.rest().empty()) return json;
  } catch (const LiteralReader::OutOfText&) {  // It is no literal,
  } catch (const LiteralReader::Malformed&) {  // nor is this.
  }
  return std::nullopt;
}

// Whether a template could have written this for a value that is no string.
bool is_usual_literal(std::string_view text) {
  const bool is_padded = text.find_first_not_of(" \t\r\n") > 0 || text.find_last_not_of(" \t\r\n") + 1 < text.size();
  return text == "True" || text == "False" || text == "None" || (!is_padded && Json::accept(text));
}

std::optional<Json> parsed_if_json(std::string_view text) {
  try {
    return parse_json(text, "the arguments");
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool starts_bare_string(const ToolSchema* tool, std::string_view key, std::string_view start) {
  if (tool != nullptr && start.size() == 1) {
    const std::vector<const ValueShape*> shapes = shapes_of_member(*tool, key);
    if (!shapes.empty() && std::ranges::all_of(shapes, takes_only_strings)) return true;
  }
  constexpr size_t kTellingSize = 8;
  if (start.size() != kTellingSize || start.find_first_of(" \t\r\n\"'<([{-0123456789") == 0) return false;
  return start.find_last_not_of(" \t\r\n") >= std::string_view("False").size();
}

std::vector<std::string> readings_of_bare_value(const ToolSchema* tool, std::string_view key, std::string_view text) {
  const std::string string = json_text(std::string(text));
  const std::optional<std::string> literal = literal_in(text);
  const std::optional<Json> value = literal ? parsed_if_json(*literal) : std::nullopt;
  if (!value) return {string};
  const bool is_usual = !value->is_string() && is_usual_literal(text);
  if (tool == nullptr) return {is_usual ? *literal : string};

  const std::vector<const ValueShape*> shapes = shapes_of_member(*tool, key);
  Validator validator;
  const auto is_valid = [&](const Json& reading) {
    return std::ranges::any_of(shapes, [&](const ValueShape* shape) {
      return std::ranges::all_of(shape->schemas,
                                 [&](const Schema* rule) { return validator.may_hold(*rule, reading); });
    });
  };
  const bool literal_is_valid = is_valid(*value);
  const bool string_is_valid = is_valid(std::string(text));
  if (literal_is_valid != string_is_valid) return {literal_is_valid ? *literal : string};
  if (!literal_is_valid) {
    const bool is_meant =
        !value->is_string() && (shapes.empty() ? is_usual : std::ranges::none_of(shapes, takes_strings));
    return {is_meant ? *literal : string};
  }
  if (value->is_string()) return {string};
  std::vector<std::string> readings = {is_usual ? *literal : string};
  if (tool->shapes[tool->arguments].objects.size() > 1) readings.push_back(is_usual ? string : *literal);
  return readings;
}

std::string decide_members(const ToolSchema& tool, const std::string& before, const UndecidedMembers& members) {
  // Each bit of `choices` picks the reading of one member that has two. Nothing if there are not so many.
  const auto text_for = [&](uint32_t choices) -> std::optional<std::string> {
    std::string text;
    for (const auto& [start, readings] : members) {
      text += start + readings[choices % readings.size()];
      choices /= readings.size();
    }
    return choices == 0 ? std::optional(text) : std::nullopt;
  };
  Validator validator;
  for (uint32_t choices = 0; choices < kMostReadingsTried; ++choices) {
    const std::optional<std::string> text = text_for(choices);
    if (!text) break;
    const std::optional<Json> arguments = parsed_if_json(before + *text + "}");
    if (arguments && validator.may_hold(tool.shapes.schema(), *arguments)) return *text;
  }
  return *text_for(0);
}

}  // namespace coppice
