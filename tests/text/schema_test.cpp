#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/schema/schema_check.h"

namespace coppice {
namespace {

std::string message_from(const std::function<void()>& work) {
  try {
    work();
    return "fine";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string verdict_on(const std::string& schema, std::string_view text) {
  return message_from([&] { check_value("it", text, Json::parse(schema)); });
}

TEST(SchemaCheck, RefusesAMalformedOrImpossibleSchemaByItsPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"properties": {"a": {"type": "thing"}}})", R"(s: #/properties/a/type: there is no type "thing")"},
      {R"({"anyOf": [{}, {"pattern": "["}]})", "#/anyOf/1/pattern: not a usable regular expression"},
      {R"({"items": 5})", "#/items: expected a schema"},
      {R"({"minLength": -1})", "expected a count"},
      {R"({"multipleOf": 0})", "above zero"},
      {R"({"$ref": "#/$defs/missing"})", "is not a part of this schema"},
      {R"({"$dynamicRef": "#a"})", "not supported"},
      {R"({"type": "integer", "minimum": 2, "maximum": 1})", "no value is valid"},
      {R"({"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]})", "finite size"},
      {R"({"type": "object", "properties": {"next": {"$ref": "#"}}, "title": null})", "fine"}};
  for (const auto& [schema, message] : cases) {
    const Json json = Json::parse(schema);
    EXPECT_THAT(message_from([&] { check_schema({json, "s"}); }), testing::HasSubstr(message));
  }
}

TEST(SchemaCheck, SaysWhereAValueIsWrong) {
  const char* cases[][4] = {
      {R"({"items": {"uniqueItems": true}})", R"([[1, "1"]])", R"([[], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]])",
       "#/1 breaks `uniqueItems`"},
      {R"({"multipleOf": 0.1})", "0.3", "0.35", "`multipleOf`"},
      {R"({"maximum": 9007199254740992})", "9007199254740992", "9007199254740993", "`maximum`"},
      {R"({"maxLength": 1})", R"("🦊")", R"("ab")", "`maxLength`"},
      {R"({"pattern": "^\\s\\p{Letter}$"})", R"("\u00a0é")", R"(" é\n")", "`pattern`"},
      {R"({"oneOf": [{"minimum": 1}, {"maximum": 3}]})", "4", "2", "`oneOf`"},
      {R"({"contains": {"const": 1}, "maxContains": 1})", "[1, 2]", "[1, 1]", "`contains`"},
      {R"({"anyOf": [{"properties": {"a": {"const": 1}}}, {}], "unevaluatedProperties": false})", R"({"a": 1})",
       R"({"a": 2})", "#/a"},
      {R"({"allOf": [{"prefixItems": [{}]}], "unevaluatedItems": {"const": 0}})", "[5, 0]", "[5, 5]", "#/1"},
      {R"({"$id": "http://a.test/x/y", "$ref": "../z#n", "$defs": {"z": {"$id": "/z", "$anchor": "n", "const": 1}}})",
       "1", "2", "`enum`"},
      {R"({"$ref": "#/$defs/a%20b~1c", "$defs": {"a b/c": {"type": "null"}}})", "null", "1", "`type`"},
      {"{}", "1", R"({"a": )", "not valid JSON"}};
  for (const auto& [schema, valid, invalid, message] : cases) {
    EXPECT_EQ(verdict_on(schema, valid), "fine") << schema;
    EXPECT_THAT(verdict_on(schema, invalid), testing::HasSubstr(message)) << schema;
  }
}

TEST(SchemaCheck, WhatWouldTakeForEverIsAnErrorAndNotAPass) {
  Json doubling = {{"$ref", "#/$defs/0"}};
  for (int level = 0; level < 60; ++level) {
    const Json next = {{"$ref", fmt::format("#/$defs/{}", level + 1)}};
    doubling["$defs"][std::to_string(level)] = {{"anyOf", {next, next}}};
  }
  doubling["$defs"]["60"] = {{"minLength", 99}};
  EXPECT_EQ(message_from([&] { check_schema({doubling, "s"}); }), "fine");
  for (const std::string& schema :
       {doubling.dump(), std::string(R"({"$ref": "#"})"), std::string(R"({"pattern": "^(a+)+$"})")}) {
    EXPECT_THAT(verdict_on(schema, '"' + std::string(60, 'a') + "!\""), testing::HasSubstr("too many steps"));
  }
}

}  // namespace
}  // namespace coppice
