#include "text/json_field.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {

bool nested_deeper_than(const Json& json, int levels) {
  if (!json.is_structured()) return false;
  return levels == 0 ||
         std::any_of(json.begin(), json.end(), [&](const Json& item) { return nested_deeper_than(item, levels - 1); });
}

Json json_number(float value) { return Json::parse(fmt::format("{}", value)); }

bool JsonField::given() const { return !json_->is_null(); }

JsonField JsonField::operator[](std::string_view key) const {
  static const Json kMissing;
  const auto found = object().find(std::string(key));
  return member(key, found == json_->end() ? kMissing : *found);
}

JsonField JsonField::member(std::string_view key, const Json& value) const {
  return {value, fmt::format("{}{}{:.80}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<std::pair<std::string_view, JsonField>> JsonField::members() const {
  std::vector<std::pair<std::string_view, JsonField>> all;
  all.reserve(object().size());
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) all.emplace_back(key, member(key, value));
  return all;
}

std::vector<JsonField> JsonField::list() const {
  if (!json_->is_array()) expected("a list");
  std::vector<JsonField> items;
  for (const Json& item : *json_) items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  return items;
}

const Json& JsonField::object() const {
  if (!json_->is_object()) expected("an object");
  return *json_;
}

const std::string& JsonField::string() const {
  if (!json_->is_string()) expected("a string");
  return json_->get_ref<const std::string&>();
}

bool JsonField::boolean() const {
  if (!json_->is_boolean()) expected("true or false");
  return json_->get<bool>();
}

double JsonField::number(double low, double high) const {
  if (!json_->is_number() || !(json_->get<double>() >= low && json_->get<double>() <= high)) {
    expected(fmt::format("a number from {} to {}", low, high));
  }
  return json_->get<double>();
}

int64_t JsonField::integer(int64_t low, int64_t high) const {
  // Some clients write every number with a decimal point.
  const bool whole = json_->is_number_float()
                         ? std::abs(json_->get<double>()) < 0x1p53 && std::fmod(json_->get<double>(), 1) == 0
                         : json_->is_number() && !(json_->is_number_unsigned() && json_->get<uint64_t>() > INT64_MAX);
  if (!whole || json_->get<int64_t>() < low || json_->get<int64_t>() > high) {
    expected(fmt::format("a whole number from {} to {}", low, high));
  }
  return json_->get<int64_t>();
}

int JsonField::limit(int low) const {
  if (json_->is_number() && json_->get<double>() >= INT_MAX) return INT_MAX;
  return static_cast<int>(integer(low, INT_MAX));
}

void JsonField::check_depth() const {
  if (nested_deeper_than(*json_, kMaxJsonDepth)) invalid(fmt::format("nested more than {} levels deep", kMaxJsonDepth));
}

void JsonField::expected(std::string_view description) const {
  std::string found = json_->is_array() ? "a list" : json_->is_object() ? "an object" : "nothing";
  if (given() && json_->is_primitive()) found = json_->dump(-1, ' ', true, Json::error_handler_t::replace);
  invalid(fmt::format("expected {} but got {:.60}", description, found));
}

void JsonField::invalid(std::string_view problem) const { fail(ErrorKind::kInvalidArgument, "{}: {}", path_, problem); }

void JsonField::unsupported(std::string_view feature) const {
  fail(ErrorKind::kUnsupported, "{}: {} is not supported", path_, feature);
}

}  // namespace coppice
