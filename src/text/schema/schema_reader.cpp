#include "text/schema/schema_reader.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/lower_case.h"
#include "text/schema/references.h"

namespace coppice {
namespace {

// Thrown for a keyword's value, before its place is known.
struct BadKeyword {
  std::string problem;
  ErrorKind kind = ErrorKind::kInvalidArgument;
};

void expect_keyword(bool holds, std::string_view description) {
  if (!holds) throw BadKeyword{fmt::format("expected {}", description)};
}

uint8_t types_named(const Json& name) {
  using T = JsonTypes;
  constexpr std::pair<std::string_view, uint8_t> kTypes[] = {
      {"null", T::kNull},     {"boolean", T::kBoolean}, {"integer", T::kInteger}, {"number", T::kNumber},
      {"string", T::kString}, {"array", T::kArray},     {"object", T::kObject}};
  expect_keyword(name.is_string(), "the name of a type");
  const std::string lower = in_lower_case(name.get_ref<const std::string&>());  // Gemini's dialect has capitals.
  for (const auto& [known, types] : kTypes) {
    if (lower == known) return types;
  }
  throw BadKeyword{fmt::format("there is no type \"{:.40}\"", lower)};
}

uint32_t count_in(const Json& value) {
  expect_keyword(JsonTypes::of(value) == JsonTypes::kInteger && value.get<double>() >= 0, "a count");
  return static_cast<uint32_t>(std::min<double>(value.get<double>(), CountRange::kUnbounded));
}

std::vector<std::string_view> names_in(const Json& value) {
  expect_keyword(value.is_array() && std::ranges::all_of(value, &Json::is_string), "a list of names");
  std::vector<std::string_view> names;
  for (const Json& name : value) names.emplace_back(name.get_ref<const std::string&>());
  return names;
}

const Json::object_t& members_in(const Json& value) {
  expect_keyword(value.is_object(), "an object");
  return value.get_ref<const Json::object_t&>();
}

SchemaPattern pattern_in(const std::string& source) {
  try {
    return SchemaPattern(source);
  } catch (const Error& error) {
    throw BadKeyword{error.what()};
  }
}

bool has_true(const Json& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  return found != schema.end() && *found == true;
}

// Each schema is read once, from a queue, so neither nesting nor a chain of references deepens the stack.
class SchemaReader {
 public:
  SchemaReader(const Json& root, BadKeywords bad_keywords, SchemaPool& pool)
      : references_(root), bad_keywords_(bad_keywords), pool_(pool) {}

  const Schema* read(const Json& root) {
    const Schema* schema = part(root, "");
    for (; !unread_.empty(); unread_.pop_front()) {
      const Unread& next = unread_.front();
      for (const auto& member : members_in(*next.json)) {
        place_ = fmt::format("{}/{:.40}", next.place, member.first);
        // Some generators write null for every keyword that is not set.
        if (member.second.is_null() && member.first != "const") continue;
        attempt([&] { read_keyword(member.first, member.second, *next.json, *next.schema); });
      }
    }
    return schema;
  }

 private:
  struct Unread {
    const Json* json;
    Schema* schema;
    std::string place;
  };

  template <class Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const BadKeyword& bad) {
      if (bad_keywords_ == BadKeywords::kRefuse) fail(bad.kind, "{}: {}", place_, bad.problem);
    }
  }

  const Schema* part(const Json& json, std::string_view step) {
    if (json.is_boolean()) return json == true ? pool_.anything() : pool_.nothing();
    if (!json.is_object()) attempt([] { throw BadKeyword{"expected a schema"}; });
    if (!json.is_object() || json.empty()) return pool_.anything();
    const auto [known, is_new] = known_.emplace(&json, nullptr);
    if (!is_new) return known->second;
    Schema& schema = pool_.add();
    known->second = &schema;
    unread_.push_back({&json, &schema, step.empty() ? place_ : fmt::format("{}/{:.40}", place_, step)});
    if (has_true(json, "nullable")) {
      Schema& null = pool_.add();
      null.types = JsonTypes::kNull;
      Schema& either = pool_.add();
      either.any_of = {&schema, &null};
      known->second = &either;
    }
    return known->second;
  }

  std::vector<const Schema*> parts(const Json& list) {
    expect_keyword(list.is_array(), "a list of schemas");
    std::vector<const Schema*> schemas;
    for (const Json& json : list) schemas.push_back(part(json, std::to_string(schemas.size())));
    return schemas;
  }

  void read_keyword(std::string_view keyword, const Json& value, const Json& json, Schema& schema) {
    read_for_any_type(keyword, value, json, schema);
    read_for_numbers(keyword, value, json, schema);
    read_for_strings(keyword, value, schema);
    read_for_arrays(keyword, value, json, schema);
    read_for_objects(keyword, value, schema);
  }

  void read_for_any_type(std::string_view keyword, const Json& value, const Json& json, Schema& schema) {
    if (keyword == "type") {
      uint8_t types = 0;
      expect_keyword(!value.empty(), "at least one type");
      for (const Json& name : value) types |= types_named(name);
      schema.types = types;
    } else if (keyword == "enum" || keyword == "const") {
      auto choices = std::make_unique<SchemaChoices>();
      expect_keyword(keyword == "const" || value.is_array(), "a list");
      if (keyword == "const") choices->add(value);
      for (size_t i = 0; keyword == "enum" && i < value.size(); ++i) choices->add(value[i]);
      Schema& holder = schema.choices ? pool_.add() : schema;
      if (&holder != &schema) schema.all_of.push_back(&holder);
      holder.choices = std::move(choices);
    } else if (keyword == "$ref") {
      const Json* target = references_.target_of(json);
      if (target == nullptr && value.is_string() && !value.get_ref<const std::string&>().starts_with('#')) {
        throw BadKeyword{"a reference to another document", ErrorKind::kUnsupported};
      }
      if (target == nullptr) throw BadKeyword{fmt::format("{:.100} is not a part of this schema", json_text(value))};
      place_ = fmt::format("{:.100}", value.get_ref<const std::string&>());
      schema.all_of.push_back(part(*target, ""));
    } else if (keyword == "$dynamicRef" || keyword == "$recursiveRef") {
      throw BadKeyword{"this keyword", ErrorKind::kUnsupported};
    } else if (keyword == "allOf") {
      for (const Schema* other : parts(value)) schema.all_of.push_back(other);
    } else if (keyword == "anyOf" || keyword == "oneOf") {
      (keyword == "anyOf" ? schema.any_of : schema.one_of) = parts(value);
    } else if (keyword == "not" || keyword == "if") {
      (keyword == "not" ? schema.negated : schema.condition) = part(value, "");
    } else if (keyword == "then" || keyword == "else") {
      (keyword == "then" ? schema.if_true : schema.if_false) = part(value, "");
    }
  }

  // In OpenAPI 3.0 and draft 4, exclusiveMinimum is a flag on minimum.
  static void read_for_numbers(std::string_view keyword, const Json& value, const Json& json, Schema& schema) {
    const bool is_exclusive = keyword == "exclusiveMinimum" || keyword == "exclusiveMaximum";
    const bool is_bound = keyword == "minimum" || keyword == "maximum" || (is_exclusive && !value.is_boolean());
    if (!is_bound && keyword != "multipleOf") return;
    expect_keyword(value.is_number() && std::isfinite(value.get<double>()), "a number");
    const Decimal number = Decimal::of(value);
    if (!is_bound) {
      expect_keyword(number > Decimal{}, "a number above zero");
      schema.multiple_of = number;
    } else if (keyword.ends_with("inimum")) {
      schema.range.narrow({.lower = {{number, is_exclusive || has_true(json, "exclusiveMinimum")}}});
    } else {
      schema.range.narrow({.upper = {{number, is_exclusive || has_true(json, "exclusiveMaximum")}}});
    }
  }

  static void read_for_strings(std::string_view keyword, const Json& value, Schema& schema) {
    if (keyword == "minLength" || keyword == "maxLength") {
      (keyword == "minLength" ? schema.length.min : schema.length.max) = count_in(value);
    } else if (keyword == "pattern") {
      expect_keyword(value.is_string(), "a string");
      schema.pattern = std::make_unique<SchemaPattern>(pattern_in(value.get_ref<const std::string&>()));
    } else if (keyword == "format" && value.is_string()) {
      schema.format = value.get_ref<const std::string&>();
    }
  }

  // Up to draft 2019-09, a list of `items` means prefixItems, and additionalItems follow it.
  void read_for_arrays(std::string_view keyword, const Json& value, const Json& json, Schema& schema) {
    if (keyword == "minItems" || keyword == "maxItems") {
      (keyword == "minItems" ? schema.item_count.min : schema.item_count.max) = count_in(value);
    } else if (keyword == "minContains" || keyword == "maxContains") {
      (keyword == "minContains" ? schema.contains_count.min : schema.contains_count.max) = count_in(value);
    } else if (keyword == "prefixItems" || (keyword == "items" && value.is_array())) {
      schema.prefix_items = parts(value);
    } else if (keyword == "items" ||
               (keyword == "additionalItems" && json.contains("items") && json["items"].is_array())) {
      schema.items = part(value, "");
    } else if (keyword == "contains" || keyword == "unevaluatedItems") {
      (keyword == "contains" ? schema.contains : schema.unevaluated_items) = part(value, "");
    } else if (keyword == "uniqueItems") {
      expect_keyword(value.is_boolean(), "true or false");
      schema.unique_items = value == true;
    }
  }

  void read_for_objects(std::string_view keyword, const Json& value, Schema& schema) {
    if (keyword == "minProperties" || keyword == "maxProperties") {
      (keyword == "minProperties" ? schema.member_count.min : schema.member_count.max) = count_in(value);
    } else if (keyword == "properties") {
      for (const auto& [name, json] : members_in(value)) {
        schema.property_order.emplace_back(name);
        schema.properties.emplace(name, part(json, name));
      }
    } else if (keyword == "patternProperties") {
      read_pattern_properties(value, schema);
    } else if (keyword == "additionalProperties") {
      if (!lost_patterns_.contains(&schema)) schema.additional_properties = part(value, "");
    } else if (keyword == "unevaluatedProperties" || keyword == "propertyNames") {
      (keyword == "propertyNames" ? schema.property_names : schema.unevaluated_properties) = part(value, "");
    } else if (keyword == "required" && !value.is_boolean()) {  // Draft 3's flag is still met, and means little.
      schema.required = names_in(value);
    } else if (keyword == "dependentRequired" || keyword == "dependentSchemas" || keyword == "dependencies") {
      for (const auto& [name, json] : members_in(value)) {
        Schema* names = json.is_array() ? &pool_.add() : nullptr;
        if (names != nullptr) names->required = names_in(json);
        schema.dependents.emplace_back(name, names != nullptr ? names : part(json, name));
      }
    }
  }

  // If a pattern is ignored, there is no telling which members are additional.
  void read_pattern_properties(const Json& value, Schema& schema) {
    for (const auto& member : members_in(value)) {
      attempt([&] {
        SchemaPattern pattern = pattern_in(member.first);
        schema.pattern_properties.emplace_back(std::move(pattern), part(member.second, member.first));
      });
    }
    if (schema.pattern_properties.size() == value.size()) return;
    lost_patterns_.insert(&schema);
    schema.additional_properties = nullptr;
  }

  SchemaReferences references_;
  BadKeywords bad_keywords_;
  SchemaPool& pool_;
  std::unordered_map<const Json*, const Schema*> known_;
  std::unordered_set<const Schema*> lost_patterns_;
  std::deque<Unread> unread_;
  std::string place_ = "#";
};

}  // namespace

const Schema* read_schema(const Json& json, BadKeywords bad_keywords, SchemaPool& pool) {
  return SchemaReader(json, bad_keywords, pool).read(json);
}

}  // namespace coppice
