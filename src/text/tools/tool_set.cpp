#include "text/tools/tool_set.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace coppice {

ToolSchema::ToolSchema(const Json& parameters)
    : shapes(parameters, BadKeywords::kIgnore, JsonTypes::kObject),
      arguments(shapes[Shapes::kRoot].is_empty() ? Shapes::kAnything : Shapes::kRoot) {
  for (ShapeId id = 0; id < shapes.size(); ++id) {
    for (const ObjectShape& object : shapes[id].objects) {
      for (const ObjectShape::Member& member : object.members) {
        if (member.name.find_first_of(":,{}()=\"'<> \t\r\n") != std::string_view::npos) odd_keys.push_back(member.name);
      }
    }
  }
  std::ranges::sort(odd_keys, std::greater(), [](std::string_view key) { return std::pair(key.size(), key); });
  odd_keys.erase(std::unique(odd_keys.begin(), odd_keys.end()), odd_keys.end());
}

ToolSet::ToolSet(const Json& tools) : tools_(tools.size()) {
  for (size_t tool = 0; tool < tools_.size(); ++tool) {
    tools_[tool].function = &tools[tool]["function"];
    indices_.emplace(name(tool), tool);
  }
}

std::optional<size_t> ToolSet::find(std::string_view name) const {
  const auto found = indices_.find(name);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

const std::string& ToolSet::name(size_t tool) const {
  return (*tools_[tool].function)["name"].get_ref<const std::string&>();
}

// A function that declares no parameters takes none.
const Json& ToolSet::parameters(size_t tool) const {
  static const Json kNone = {{"additionalProperties", false}};
  const Json& function = *tools_[tool].function;
  const auto found = function.find("parameters");
  return found == function.end() || found->is_null() ? kNone : *found;
}

bool ToolSet::is_strict(size_t tool) const { return tools_[tool].function->value("strict", Json()) == true; }

bool ToolSet::may_omit_arguments(size_t tool) const {
  const Json& schema = parameters(tool);
  return std::ranges::none_of(
      std::array{"required", "$ref", "allOf", "anyOf", "oneOf", "minProperties"},
      [&](const char* keyword) { return schema.contains(keyword) && !schema[keyword].empty(); });
}

const ToolSchema& ToolSet::schema(size_t tool) const {
  const Tool& entry = tools_[tool];
  std::call_once(entry.compiled, [&] { entry.schema = std::make_unique<ToolSchema>(parameters(tool)); });
  return *entry.schema;
}

}  // namespace coppice
