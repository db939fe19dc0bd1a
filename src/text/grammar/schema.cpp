#include "text/grammar/schema.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace coppice {
namespace {

constexpr std::array kSchemaMaps = {"properties", "patternProperties", "$defs", "definitions"};
constexpr std::array kSchemaLists = {"anyOf", "oneOf", "allOf", "prefixItems"};
constexpr std::array kSubschemas = {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems",
                                    "propertyNames"};
constexpr std::array kUnenforced = {"not",          "if",       "dependentRequired", "dependentSchemas",
                                    "dependencies", "contains", "$dynamicRef"};
constexpr int64_t kLargestSchemaCount = 1 << 20;

bool has_type(const Json& schema, const char* type) {
  return schema.contains("type") && std::count(schema["type"].begin(), schema["type"].end(), type) > 0;
}

void check_keywords(const JsonField& schema) {
  if (schema.json().is_boolean()) return;
  for (const char* key : kUnenforced) {
    if (schema[key].given()) schema[key].unsupported("this keyword");
  }
  for (const char* key : {"minLength", "minItems", "minProperties"}) {
    if (schema[key].given()) schema[key].integer(0, kLargestSchemaCount);
  }
  if (schema["uniqueItems"].json() == true) schema["uniqueItems"].unsupported("this keyword");
  if (schema["multipleOf"].given() && (!has_type(schema.json(), "integer") || has_type(schema.json(), "number"))) {
    schema["multipleOf"].unsupported("this keyword on anything but an integer");
  }
  if (schema["allOf"].json().size() > 1) schema["allOf"].unsupported("more than one schema here");
  if (schema["$ref"].given() && !schema["$ref"].string().starts_with('#')) {
    schema["$ref"].unsupported("a reference to another document");
  }
  if (schema["pattern"].given() && (schema["minLength"].given() || schema["maxLength"].given())) {
    schema["pattern"].unsupported("a pattern beside minLength or maxLength");
  }
  for (const char* key : {"anyOf", "oneOf", "allOf", "$ref"}) {
    if (schema[key].given() && schema["properties"].given()) schema[key].unsupported("this keyword beside properties");
  }
  for (const char* key : kSchemaMaps) {
    if (!schema[key].given()) continue;
    for (const auto& item : schema[key].object().items()) check_keywords(schema[key][item.key()]);
  }
  for (const char* key : kSchemaLists) {
    if (!schema[key].given()) continue;
    for (const JsonField& option : schema[key].list()) check_keywords(option);
  }
  for (const char* key : kSubschemas) {
    if (schema[key].given()) check_keywords(schema[key]);
  }
}

void count_parts(const Json& json, int& objects, int& references) {
  if (!json.is_structured()) return;
  objects += json.is_object() ? 1 : 0;
  references += json.contains("$ref") ? 1 : 0;
  for (const Json& part : json) count_parts(part, objects, references);
}

}  // namespace

bool is_small_enough_to_enforce(const Json& schema) {
  int objects = 0;
  int references = 0;
  count_parts(schema, objects, references);
  return objects <= kMaxEnforcedObjects && references <= kMaxEnforcedReferences;
}

void check_schema_size(const JsonField& schema) {
  if (nested_deeper_than(schema.json(), kMaxSchemaDepth)) {
    schema.invalid(fmt::format("a schema may be nested at most {} levels deep", kMaxSchemaDepth));
  }
  if (json_text(schema.json()).size() > kMaxSchemaBytes) {
    schema.invalid(fmt::format("a schema may have at most {} bytes", kMaxSchemaBytes));
  }
}

void check_schema(const JsonField& schema) {
  check_schema_size(schema);
  if (!is_small_enough_to_enforce(schema.json())) {
    schema.invalid(fmt::format("a schema may hold at most {} objects and {} references", kMaxEnforcedObjects,
                               kMaxEnforcedReferences));
  }
  check_keywords(schema);
}

Json spell_out_schema(Json schema) {
  if (!schema.is_object()) return schema;
  for (auto& [key, value] : schema.get_ref<Json::object_t&>()) {
    const auto is_among = [&name = key](const auto& names) { return std::ranges::count(names, name) > 0; };
    if (is_among(kSubschemas)) value = spell_out_schema(std::move(value));
    if (!value.is_structured() || !(is_among(kSchemaMaps) || is_among(kSchemaLists))) continue;
    for (Json& inner : value) inner = spell_out_schema(std::move(inner));
  }
  if (has_type(schema, "object") && !schema.contains("properties")) schema.emplace("additionalProperties", true);
  if (has_type(schema, "array") && !schema.contains("prefixItems")) schema.emplace("items", Json::object());
  for (const Json& name : schema.value("required", Json())) {
    if (!name.is_string()) continue;
    Json& properties = schema["properties"];
    if (properties.is_null() || properties.is_object()) properties.emplace(name.get<std::string>(), Json::object());
  }
  return schema;
}

}  // namespace coppice
