#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/json.h"
#include "text/schema/decimal.h"
#include "text/schema/schema_pattern.h"

namespace coppice {

// A set of JSON's types, with the numbers divided into integers and the rest.
struct JsonTypes {
  static constexpr uint8_t kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                           kObject = 64;
  static constexpr uint8_t kNumber = kInteger | kFraction, kAll = 127;

  static uint8_t of(const Json& value);
};

struct CountRange {
  static constexpr uint32_t kUnbounded = UINT32_MAX;

  bool holds(size_t count) const { return count >= min && count <= max; }
  void narrow(const CountRange& other) { *this = {std::max(min, other.min), std::min(max, other.max)}; }
  bool operator==(const CountRange&) const = default;

  uint32_t min = 0;
  uint32_t max = kUnbounded;
};

struct NumberRange {
  struct Bound {
    Decimal value;
    bool exclusive = false;
  };

  bool holds(const Decimal& number) const;
  bool is_empty() const;
  void narrow(const NumberRange& other);

  std::optional<Bound> lower{};
  std::optional<Bound> upper{};
};

// The values of `enum` or `const`.
struct SchemaChoices {
  void add(const Json& value);

  std::vector<const Json*> values;
  std::unordered_set<std::string> keys;  // From comparison_key.
};

// The same for any two values that JSON Schema counts as equal, such as 1 and 1.0.
std::string comparison_key(const Json& value);

// One JSON Schema, with its keywords read and its references followed. What is absent is null or empty.
struct Schema {
  uint8_t types = JsonTypes::kAll;
  std::unique_ptr<SchemaChoices> choices;

  NumberRange range;
  std::optional<Decimal> multiple_of;

  CountRange length;
  std::unique_ptr<SchemaPattern> pattern;
  std::string_view format;

  CountRange item_count;
  std::vector<const Schema*> prefix_items;
  const Schema* items = nullptr;
  const Schema* unevaluated_items = nullptr;
  const Schema* contains = nullptr;
  CountRange contains_count{.min = 1};
  bool unique_items = false;

  CountRange member_count;
  std::vector<std::string_view> property_order;
  std::unordered_map<std::string_view, const Schema*> properties;
  std::vector<std::pair<SchemaPattern, const Schema*>> pattern_properties;
  const Schema* additional_properties = nullptr;
  const Schema* unevaluated_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string_view> required;
  std::vector<std::pair<std::string_view, const Schema*>> dependents;  // Each applies if its member is there.

  std::vector<const Schema*> all_of;  // With the target of $ref.
  std::vector<const Schema*> any_of;
  std::vector<const Schema*> one_of;
  const Schema* negated = nullptr;
  const Schema* condition = nullptr;
  const Schema* if_true = nullptr;
  const Schema* if_false = nullptr;
};

// Owns schemas that point to one another.
class SchemaPool {
 public:
  SchemaPool() { schemas_[1].types = 0; }
  SchemaPool(const SchemaPool&) = delete;
  SchemaPool& operator=(const SchemaPool&) = delete;

  const Schema* anything() const { return &schemas_[0]; }
  const Schema* nothing() const { return &schemas_[1]; }
  Schema& add() { return schemas_.emplace_back(); }

 private:
  std::deque<Schema> schemas_ = std::deque<Schema>(2);
};

}  // namespace coppice
