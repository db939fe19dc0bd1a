#include "text/schema/shapes.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/schema/alternatives.h"
#include "text/schema/validator.h"

namespace coppice {
namespace {

constexpr size_t kMostNamePatterns = 4;  // Each doubles the kinds of member.
constexpr int64_t kShapeSteps = 400'000;
constexpr int64_t kStepsPerShape = 20;

class ShapeBuilder {
 public:
  ShapeBuilder(SchemaPool& pool, std::deque<ValueShape>& shapes) : pool_(pool), shapes_(shapes), alternatives_(pool) {}

  void build(const Conjunction& root) {
    shape_of({});
    shapes_.emplace_back().schemas = root;
    for (size_t id = 0; id < shapes_.size(); ++id) {
      ValueShape& shape = shapes_[id];
      for (const Conjunction& alternative : alternatives_.of(shape.schemas)) {
        if (steps_left_ > 0) add_alternative(alternative, shape);
      }
      if (steps_left_ > 0) continue;
      // Whatever was left out when the steps ran out must not be forbidden.
      Conjunction schemas = std::move(shape.schemas);
      shape = shapes_[Shapes::kAnything];
      shape.schemas = std::move(schemas);
    }
  }

 private:
  ShapeId shape_of(Conjunction schemas) {
    steps_left_ -= 1 + std::ssize(schemas);
    std::erase_if(schemas, [&](const Schema* schema) { return schema == nullptr || schema == pool_.anything(); });
    const auto [entry, is_new] = ids_.emplace(schemas, shapes_.size());
    if (is_new) {
      steps_left_ -= kStepsPerShape;
      shapes_.emplace_back().schemas = std::move(schemas);
    }
    return entry->second;
  }

  bool may_hold(const Conjunction& schemas, const Json& value) {
    steps_left_ -= std::ssize(schemas);
    return steps_left_ <= 0 ||
           std::ranges::all_of(schemas, [&](const Schema* schema) { return validator_.may_hold(*schema, value); });
  }

  void add_alternative(const Conjunction& schemas, ValueShape& shape) {
    static const Json kWords = {nullptr, true, false};
    steps_left_ -= kStepsPerShape;
    uint8_t types = JsonTypes::kAll;
    for (const Schema* schema : schemas) types &= schema->types;
    const auto listing = std::ranges::find_if(schemas, [](const Schema* schema) { return schema->choices != nullptr; });
    if (listing != schemas.end()) {
      for (const Json* value : (*listing)->choices->values) {
        if (may_hold(schemas, *value)) add_literal(*value, shape);
      }
      return;
    }
    for (const Json& word : kWords) {
      if ((types & JsonTypes::of(word)) != 0 && may_hold(schemas, word)) shape.literals.push_back(&word);
    }
    if ((types & JsonTypes::kNumber) != 0) add_number(schemas, (types & JsonTypes::kFraction) == 0, shape);
    if ((types & JsonTypes::kString) != 0) add_string(schemas, shape);
    if ((types & JsonTypes::kArray) != 0) add_array(schemas, shape);
    if ((types & JsonTypes::kObject) != 0) add_object(schemas, shape);
  }

  // An array or an object is taken apart, so that its members may come in any order.
  void add_literal(const Json& value, ValueShape& shape) {
    const auto exactly = [&](const Json& part) {
      Schema& schema = pool_.add();
      schema.choices = std::make_unique<SchemaChoices>();
      schema.choices->add(part);
      return shape_of({&schema});
    };
    const auto size = static_cast<uint32_t>(value.size());
    if (value.is_array()) {
      ArrayShape array{.prefix = {}, .count = {size, size}};
      for (const Json& item : value) array.prefix.push_back(steps_left_ > 0 ? exactly(item) : Shapes::kAnything);
      shape.arrays.push_back(std::move(array));
    } else if (value.is_object()) {
      ObjectShape object;
      for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        object.members.push_back({name, steps_left_ > 0 ? exactly(member) : Shapes::kAnything, true});
      }
      shape.objects.push_back(std::move(object));
    } else {
      shape.literals.push_back(&value);
    }
  }

  static void add_number(const Conjunction& schemas, bool is_integer, ValueShape& shape) {
    NumberShape number;
    number.is_integer = is_integer;
    for (const Schema* schema : schemas) {
      number.range.narrow(schema->range);
      if (schema->multiple_of) number.divisors.push_back(*schema->multiple_of);
    }
    if (!number.range.is_empty()) shape.numbers.push_back(std::move(number));
  }

  void add_string(const Conjunction& schemas, ValueShape& shape) {
    StringShape string;
    for (const Schema* schema : schemas) {
      string.length.narrow(schema->length);
      if (schema->pattern) string.patterns.push_back(schema->pattern.get());
      // zod writes "time" beside a pattern that forbids the zone which that format demands.
      const bool is_overruled = schema->format == "time" && schema->pattern;
      if (!schema->format.empty() && !is_overruled) string.formats.push_back(schema->format);
      if (schema->negated == nullptr || !schema->negated->choices) continue;
      for (const Json* value : schema->negated->choices->values) {
        if (--steps_left_ > 0 && value->is_string() && !validator_.may_fail(*schema->negated, *value)) {
          string.excluded.emplace_back(value->get_ref<const std::string&>());
        }
      }
    }
    if (string.length.min <= string.length.max) shape.strings.push_back(std::move(string));
  }

  void add_array(const Conjunction& schemas, ValueShape& shape) {
    ArrayShape array;
    size_t listed = 0;
    for (const Schema* schema : schemas) {
      array.count.narrow(schema->item_count);
      listed = std::max(listed, schema->prefix_items.size());
    }
    const auto item_at = [&](size_t index) {
      Conjunction rules;
      for (const Schema* schema : schemas) {
        rules.push_back(index < schema->prefix_items.size() ? schema->prefix_items[index] : schema->items);
      }
      return shape_of(std::move(rules));
    };
    while (array.prefix.size() < listed && steps_left_ > 0) array.prefix.push_back(item_at(array.prefix.size()));
    array.rest = item_at(listed);
    shape.arrays.push_back(std::move(array));
  }

  // The schemas for the value of a member with this name.
  Conjunction rules_for(const Conjunction& schemas, std::string_view name) {
    steps_left_ -= std::ssize(schemas);
    Conjunction rules;
    for (const Schema* schema : schemas) {
      if (schema->property_names != nullptr && !validator_.may_hold(*schema->property_names, Json(name))) {
        return {pool_.nothing()};
      }
      const auto declared = schema->properties.find(name);
      bool is_additional = declared == schema->properties.end();
      if (!is_additional) rules.push_back(declared->second);
      for (const auto& [pattern, rule] : schema->pattern_properties) {
        const std::optional<bool> matches = validator_.matches(pattern, name);
        if (matches == true) rules.push_back(rule);
        is_additional = is_additional && matches == false;
        steps_left_ -= 1;
      }
      if (is_additional) rules.push_back(schema->additional_properties);
    }
    return rules;
  }

  void add_object(const Conjunction& schemas, ValueShape& shape) {
    ObjectShape object;
    std::unordered_map<std::string_view, size_t> places;
    const auto add_member = [&](std::string_view name, bool is_required) {
      if (--steps_left_ <= 0) return;
      const auto [place, is_new] = places.emplace(name, object.members.size());
      if (is_new) object.members.push_back({name, shape_of(rules_for(schemas, name))});
      if (is_required) object.members[place->second].is_required = true;
    };
    Conjunction names;
    for (const Schema* schema : schemas) {
      for (const std::string_view name : schema->property_order) add_member(name, false);
      for (const auto& entry : schema->pattern_properties) object.patterns.push_back(&entry.first);
      object.count.narrow(schema->member_count);
      names.push_back(schema->property_names);
    }
    for (const Schema* schema : schemas) {
      for (const std::string_view name : schema->required) add_member(name, true);
    }
    object.names = shape_of(std::move(names));
    if (object.patterns.size() > kMostNamePatterns) {
      object.patterns.clear();
      object.others.push_back({.value = Shapes::kAnything, .is_described = true});
    } else {
      for (uint32_t matched = 0; matched < 1U << object.patterns.size(); ++matched) {
        object.others.push_back(others_matching(schemas, matched));
      }
    }
    shape.objects.push_back(std::move(object));
  }

  ObjectShape::Others others_matching(const Conjunction& schemas, uint32_t matched) {
    Conjunction rules;
    bool is_described = false;
    for (int bit = 0; const Schema* schema : schemas) {
      const size_t before = rules.size();
      for (const auto& entry : schema->pattern_properties) {
        if ((matched >> bit++ & 1) != 0) rules.push_back(entry.second);
      }
      if (rules.size() == before) rules.push_back(schema->additional_properties);
      const Schema* unevaluated = schema->unevaluated_properties;
      is_described = is_described || rules.back() != nullptr || (unevaluated != nullptr && unevaluated->types != 0);
    }
    return {matched, shape_of(std::move(rules)), is_described};
  }

  SchemaPool& pool_;
  std::deque<ValueShape>& shapes_;
  Alternatives alternatives_;
  Validator validator_;
  std::map<Conjunction, ShapeId> ids_;
  int64_t steps_left_ = kShapeSteps;
};

// Removes what no finite value fits, such as an object that requires itself.
class ShapePruner {
 public:
  explicit ShapePruner(std::deque<ValueShape>& shapes) : shapes_(shapes), is_possible_(shapes.size()) {}

  void prune() {
    // Parts mostly come after their wholes, so going backwards settles nearly all in one round.
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t id = shapes_.size(); id-- > 0;) {
        if (!is_possible_[id] && can_fit(shapes_[id])) is_possible_[id] = changed = true;
      }
    }
    for (ValueShape& shape : shapes_) {
      std::erase_if(shape.arrays, [&](const ArrayShape& array) { return !can_fit(array); });
      std::erase_if(shape.objects, [&](const ObjectShape& object) { return !can_fit(object); });
      for (ArrayShape& array : shape.arrays) array.count.max = most_items(array);
      for (ObjectShape& object : shape.objects) {
        std::erase_if(object.others, [&](const ObjectShape::Others& others) { return !can_fit(object, others); });
      }
    }
  }

 private:
  uint32_t most_items(const ArrayShape& array) const {
    const auto gap = std::ranges::find_if(array.prefix, [&](ShapeId item) { return !is_possible_[item]; });
    if (gap == array.prefix.end() && is_possible_[array.rest]) return array.count.max;
    return std::min(array.count.max, static_cast<uint32_t>(gap - array.prefix.begin()));
  }

  bool can_fit(const ArrayShape& array) const { return most_items(array) >= array.count.min; }

  bool can_fit(const ObjectShape& object, const ObjectShape::Others& others) const {
    return is_possible_[others.value] && is_possible_[object.names];
  }

  bool can_fit(const ObjectShape& object) const {
    uint32_t required = 0;
    uint32_t possible = 0;
    for (const ObjectShape::Member& member : object.members) {
      if (member.is_required && !is_possible_[member.value]) return false;
      required += member.is_required ? 1 : 0;
      possible += is_possible_[member.value] ? 1 : 0;
    }
    const bool is_open =
        std::ranges::any_of(object.others, [&](const auto& others) { return can_fit(object, others); });
    return std::max(required, object.count.min) <= object.count.max && (is_open || possible >= object.count.min);
  }

  bool can_fit(const ValueShape& shape) const {
    const auto fits = [&](const auto& part) { return can_fit(part); };
    return !shape.literals.empty() || !shape.numbers.empty() || !shape.strings.empty() ||
           std::ranges::any_of(shape.arrays, fits) || std::ranges::any_of(shape.objects, fits);
  }

  std::deque<ValueShape>& shapes_;
  std::vector<bool> is_possible_;
};

}  // namespace

Shapes::Shapes(const Json& json, BadKeywords bad_keywords, uint8_t root_types)
    : schema_(read_schema(json, bad_keywords, pool_)) {
  Schema& typed = pool_.add();
  typed.types = root_types;
  ShapeBuilder(pool_, shapes_).build({schema_, &typed});
  ShapePruner(shapes_).prune();
}

}  // namespace coppice
