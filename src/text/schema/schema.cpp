#include "text/schema/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace coppice {

uint8_t JsonTypes::of(const Json& value) {
  if (value.is_number_float()) return std::trunc(value.get<double>()) == value.get<double>() ? kInteger : kFraction;
  if (value.is_number()) return kInteger;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_boolean() ? kBoolean : kNull;
}

bool NumberRange::holds(const Decimal& number) const {
  return (!lower || (lower->exclusive ? number > lower->value : number >= lower->value)) &&
         (!upper || (upper->exclusive ? number < upper->value : number <= upper->value));
}

bool NumberRange::is_empty() const { return lower && upper && lower->value >= upper->value && !holds(lower->value); }

void NumberRange::narrow(const NumberRange& other) {
  if (other.lower && NumberRange{.lower = lower}.holds(other.lower->value)) lower = other.lower;
  if (other.upper && NumberRange{.upper = upper}.holds(other.upper->value)) upper = other.upper;
}

void SchemaChoices::add(const Json& value) {
  if (keys.insert(comparison_key(value)).second) values.push_back(&value);
}

std::string comparison_key(const Json& value) {
  if (value.is_number()) {
    const Decimal number = Decimal::of(value);
    return fmt::format("{}0.{}e{}", number.negative ? "-" : "", number.digits, number.point);
  }
  if (!value.is_structured()) return json_text(value);
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back((value.is_object() ? json_text(item.key()) : "") + comparison_key(item.value()));
  }
  if (value.is_object()) std::ranges::sort(parts);
  std::string key = value.is_object() ? "{" : "[";
  for (const std::string& part : parts) key.append(part).append(",");
  return key + "]";
}

}  // namespace coppice
