#pragma once

#include "text/schema/schema_reader.h"

namespace coppice {

// An index into Shapes.
using ShapeId = uint32_t;

struct NumberShape {
  bool is_integer = false;
  NumberRange range;
  std::vector<Decimal> divisors;
};

struct StringShape {
  CountRange length;
  std::vector<const SchemaPattern*> patterns;
  std::vector<std::string_view> formats;
  std::vector<std::string_view> excluded;
};

struct ArrayShape {
  std::vector<ShapeId> prefix;
  ShapeId rest = 0;
  CountRange count;
};

struct ObjectShape {
  struct Member {
    std::string_view name;
    ShapeId value = 0;
    bool is_required = false;
  };
  // The members that are not listed, and whose names match just those of `patterns` that have a bit in `matched`.
  struct Others {
    uint32_t matched = 0;
    ShapeId value = 0;
    bool is_described = false;  // Else the schema merely does not forbid them.
  };

  std::vector<Member> members;
  std::vector<const SchemaPattern*> patterns;
  std::vector<Others> others;
  ShapeId names = 0;  // Of the others.
  CountRange count;
};

// What one value may be: any of these.
struct ValueShape {
  std::vector<const Json*> literals;  // None is an array or an object.
  std::vector<NumberShape> numbers;
  std::vector<StringShape> strings;
  std::vector<ArrayShape> arrays;
  std::vector<ObjectShape> objects;

  std::vector<const Schema*> schemas;  // Which it stands for, all together.

  bool is_empty() const {
    return literals.empty() && numbers.empty() && strings.empty() && arrays.empty() && objects.empty();
  }
};

// A schema in the form that a grammar needs, with the keywords that stand beside one another merged. Every valid value
// fits. So may some invalid ones, where a keyword has no such form or merging takes too many steps. What no finite
// value fits is removed. Immutable.
class Shapes {
 public:
  static constexpr ShapeId kAnything = 0;
  static constexpr ShapeId kRoot = 1;

  // `json` must outlive it. Only values of `root_types` count. Throws as read_schema does.
  Shapes(const Json& json, BadKeywords bad_keywords, uint8_t root_types = JsonTypes::kAll);

  const Schema& schema() const { return *schema_; }
  const ValueShape& operator[](ShapeId id) const { return shapes_[id]; }
  size_t size() const { return shapes_.size(); }

 private:
  SchemaPool pool_;
  const Schema* schema_;
  std::deque<ValueShape> shapes_;
};

}  // namespace coppice
