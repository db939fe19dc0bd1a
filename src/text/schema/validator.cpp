#include "text/schema/validator.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/finally.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

constexpr int kDeepestValidation = 300;
constexpr int64_t kValidationStepsPerValue = 200;

struct CannotTell {};

int64_t values_within(const Json& value) {
  int64_t count = 1 + (value.is_string() ? static_cast<int64_t>(value.get_ref<const std::string&>().size()) / 16 : 0);
  if (!value.is_structured()) return count;
  for (const Json& part : value) count += values_within(part);
  return count;
}

std::optional<std::string> pointer_to(const Json& value, const Json* part) {
  if (&value == part) return "";
  if (!value.is_structured()) return std::nullopt;
  for (const auto& item : value.items()) {
    if (const auto rest = pointer_to(item.value(), part)) return fmt::format("/{:.40}{}", item.key(), *rest);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> Validator::find_fault(const Schema& schema, const Json& value) {
  const std::optional<bool> verdict = check(schema, value);
  if (!verdict) return "checking it takes too many steps, or the schema refers to itself in a loop";
  if (*verdict) return std::nullopt;
  return fmt::format("the value at #{} breaks `{}`", pointer_to(value, faulty_).value_or(""), keyword_);
}

bool Validator::may_hold(const Schema& schema, const Json& value) { return check(schema, value).value_or(true); }

bool Validator::may_fail(const Schema& schema, const Json& value) { return !check(schema, value).value_or(false); }

std::optional<bool> Validator::matches(const SchemaPattern& pattern, std::string_view text) {
  steps_left_ -= 8 + static_cast<int64_t>(text.size()) / 16;
  const std::optional<bool> found = steps_left_ < 0 ? std::nullopt : pattern.matches(text);
  if (!found) steps_left_ = INT32_MIN;
  return found;
}

std::optional<bool> Validator::check(const Schema& schema, const Json& value) {
  if (steps_left_ < 0) return std::nullopt;
  if (value.is_structured() || value.is_string()) steps_left_ += kValidationStepsPerValue * (values_within(value) - 1);
  verdicts_.clear();
  try {
    return holds(schema, value, nullptr);
  } catch (const CannotTell&) {
    return std::nullopt;
  }
}

void Validator::spend(size_t steps) {
  steps_left_ -= static_cast<int64_t>(steps);
  if (steps_left_ < 0 || depth_ > kDeepestValidation) throw CannotTell();
}

bool Validator::fault(const Json& value, const char* keyword) {
  faulty_ = &value;
  keyword_ = keyword;
  return false;
}

bool Validator::must_match(const SchemaPattern& pattern, std::string_view text) {
  const std::optional<bool> found = matches(pattern, text);
  if (!found) throw CannotTell();
  return *found;
}

std::string Validator::key_of(const Json& value) {
  std::string key = comparison_key(value);
  spend(key.size() / 16);
  return key;
}

// The branches of a recursive union would each check the same parts again, level after level.
bool Validator::holds(const Schema& schema, const Json& value, Evaluated* evaluated) {
  const bool is_union = !schema.any_of.empty() || !schema.one_of.empty();
  if (!is_union || evaluated != nullptr || !value.is_structured()) return holds_afresh(schema, value, evaluated);
  if (const auto known = verdicts_.find({&schema, &value}); known != verdicts_.end()) {
    return known->second || fault(value, schema.any_of.empty() ? "oneOf" : "anyOf");
  }
  const bool verdict = holds_afresh(schema, value, nullptr);
  verdicts_.emplace(std::pair(&schema, &value), verdict);
  return verdict;
}

bool Validator::holds_afresh(const Schema& schema, const Json& value, Evaluated* evaluated) {
  ++depth_;
  const Finally leave([&] { --depth_; });
  spend(1 + value.size());
  if ((schema.types & JsonTypes::of(value)) == 0) return fault(value, schema.types == 0 ? "false" : "type");
  if (schema.choices && !schema.choices->keys.contains(key_of(value))) return fault(value, "enum");
  if (!value.is_structured()) return holds_as_scalar(schema, value) && holds_in_place(schema, value, nullptr);

  const Schema* rest = value.is_array() ? schema.unevaluated_items : schema.unevaluated_properties;
  Evaluated covered(evaluated != nullptr || rest != nullptr ? value.size() : 0);
  Evaluated* tracked = covered.empty() ? nullptr : &covered;
  if (!(value.is_array() ? holds_as_array(schema, value, tracked) : holds_as_object(schema, value, tracked)) ||
      !holds_in_place(schema, value, tracked)) {
    return false;
  }
  if (tracked == nullptr) return true;
  for (size_t i = 0; const Json& part : value) {
    if (!covered[i++] && rest != nullptr && !holds(*rest, part, nullptr)) return false;
  }
  for (size_t i = 0; evaluated != nullptr && i < covered.size(); ++i) {
    if (covered[i] || rest != nullptr) (*evaluated)[i] = true;
  }
  return true;
}

bool Validator::holds_as_scalar(const Schema& schema, const Json& value) {
  if (value.is_number() && (schema.range.lower || schema.range.upper || schema.multiple_of)) {
    const Decimal number = Decimal::of(value);
    if (!NumberRange{.lower = schema.range.lower}.holds(number)) return fault(value, "minimum");
    if (!schema.range.holds(number)) return fault(value, "maximum");
    if (schema.multiple_of && !number.is_multiple_of(*schema.multiple_of)) return fault(value, "multipleOf");
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    spend(text.size() / 64);
    const size_t length = count_code_points(text);
    if (!schema.length.holds(length)) return fault(value, length < schema.length.min ? "minLength" : "maxLength");
    if (schema.pattern && !must_match(*schema.pattern, text)) return fault(value, "pattern");
  }
  return true;
}

bool Validator::holds_as_array(const Schema& schema, const Json& value, Evaluated* evaluated) {
  const size_t size = value.size();
  if (!schema.item_count.holds(size)) return fault(value, size < schema.item_count.min ? "minItems" : "maxItems");
  std::unordered_set<std::string> seen;
  size_t contained = 0;
  for (size_t i = 0; i < size; ++i) {
    const Schema* item = i < schema.prefix_items.size() ? schema.prefix_items[i] : schema.items;
    if (item != nullptr && !holds(*item, value[i], nullptr)) return false;
    if (schema.unique_items && !seen.insert(key_of(value[i])).second) return fault(value, "uniqueItems");
    const bool is_contained = schema.contains != nullptr && holds(*schema.contains, value[i], nullptr);
    contained += is_contained ? 1 : 0;
    if (evaluated != nullptr && (item != nullptr || is_contained)) (*evaluated)[i] = true;
  }
  return schema.contains == nullptr || schema.contains_count.holds(contained) || fault(value, "contains");
}

bool Validator::holds_member(const Schema& schema, const std::string& name, const Json& member, bool& is_covered) {
  const auto covered_by = [&](const Schema* rule) {
    is_covered = true;
    return holds(*rule, member, nullptr);
  };
  const auto declared = schema.properties.find(name);
  if (declared != schema.properties.end() && !covered_by(declared->second)) return false;
  for (const auto& [pattern, rule] : schema.pattern_properties) {
    if (must_match(pattern, name) && !covered_by(rule)) return false;
  }
  if (is_covered || schema.additional_properties == nullptr) return true;
  if (schema.additional_properties->types == 0) return fault(member, "additionalProperties");
  return covered_by(schema.additional_properties);
}

bool Validator::holds_as_object(const Schema& schema, const Json& value, Evaluated* evaluated) {
  if (!schema.member_count.holds(value.size())) {
    return fault(value, value.size() < schema.member_count.min ? "minProperties" : "maxProperties");
  }
  std::unordered_set<std::string_view> names;
  for (size_t i = 0; const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
    if (!schema.required.empty() || !schema.dependents.empty()) names.insert(name);
    if (schema.property_names != nullptr && !holds(*schema.property_names, Json(name), nullptr)) {
      return fault(member, "propertyNames");
    }
    bool is_covered = false;
    if (!holds_member(schema, name, member, is_covered)) return false;
    if (evaluated != nullptr && is_covered) (*evaluated)[i] = true;
    ++i;
  }
  spend(schema.required.size() + schema.dependents.size());
  for (const std::string_view name : schema.required) {
    if (!names.contains(name)) return fault(value, "required");
  }
  return std::ranges::all_of(schema.dependents, [&](const auto& dependent) {
    return !names.contains(dependent.first) || holds(*dependent.second, value, evaluated);
  });
}

// The keywords that apply other schemas to the value itself.
bool Validator::holds_in_place(const Schema& schema, const Json& value, Evaluated* evaluated) {
  for (const Schema* other : schema.all_of) {
    if (!holds(*other, value, evaluated)) return false;
  }
  const auto count_holding = [&](const std::vector<const Schema*>& branches, int enough) {
    int count = 0;
    for (size_t i = 0; i < branches.size() && count < enough; ++i) count += holds(*branches[i], value, evaluated);
    return count;
  };
  if (!schema.any_of.empty() && count_holding(schema.any_of, evaluated != nullptr ? INT32_MAX : 1) == 0) {
    return fault(value, "anyOf");
  }
  if (!schema.one_of.empty() && count_holding(schema.one_of, 2) != 1) return fault(value, "oneOf");
  if (schema.negated != nullptr && holds(*schema.negated, value, nullptr)) return fault(value, "not");
  if (schema.condition == nullptr) return true;
  const Schema* consequence = holds(*schema.condition, value, evaluated) ? schema.if_true : schema.if_false;
  return consequence == nullptr || holds(*consequence, value, evaluated);
}

}  // namespace coppice
