#include "model/families/config.h"

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {

Config::Config(const Json& object, std::string origin) : object_(&object), origin_(std::move(origin)) {
  if (!object.is_object()) fail(ErrorKind::kCorrupt, "{}: expected a JSON object", origin_);
}

Config Config::with_defaults(const Json& defaults) const {
  Config completed = *this;
  completed.defaults_ = &defaults;
  return completed;
}

const Json* Config::find(const char* key) const {
  for (const Json* object : {object_, defaults_}) {
    if (object == nullptr) continue;
    if (const auto found = object->find(key); found != object->end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

bool Config::is_object(const char* key) const { return has(key) && find(key)->is_object(); }

void Config::reject(const char* key, std::string_view expected) const {
  const Json* value = find(key);
  if (value == nullptr) fail(ErrorKind::kCorrupt, "{}: \"{}\" is missing", origin_, key);
  fail(ErrorKind::kCorrupt, "{}: \"{}\" must be {}, not {:.60}", origin_, key, expected, value->dump());
}

int Config::count(const char* key, int limit, std::optional<int> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number() || *value < 1 || *value > limit || *value != value->get<int>()) {
    reject(key, fmt::format("a whole number from 1 to {}", limit));
  }
  return value->get<int>();
}

double Config::positive(const char* key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number() || *value <= 0) reject(key, "a positive number");
  return value->get<double>();
}

double Config::non_negative(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return 0;
  if (!value->is_number() || *value < 0) reject(key, "a number that is not negative");
  return value->get<double>();
}

std::vector<double> Config::positives(const char* key, size_t size) const {
  const Json* list = find(key);
  const auto is_positive = [](const Json& item) { return item.is_number() && item > 0; };
  if (list == nullptr || !list->is_array() || list->size() != size ||
      !std::all_of(list->begin(), list->end(), is_positive)) {
    reject(key, fmt::format("a list of {} positive numbers", size));
  }
  return list->get<std::vector<double>>();
}

std::vector<float> Config::numbers(const char* key, size_t size) const {
  const Json* list = find(key);
  if (list == nullptr || !list->is_array() || list->size() != size ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number))) {
    reject(key, fmt::format("a list of {} numbers", size));
  }
  return list->get<std::vector<float>>();
}

bool Config::flag(const char* key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) reject(key, "true or false");
  return value->get<bool>();
}

std::string Config::text(const char* key, const std::optional<std::string>& fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_string()) reject(key, "a string");
  return value->get<std::string>();
}

int Config::index(const char* key, int limit, int fallback) const {
  const Json* value = find(key);
  return value != nullptr && *value == 0 ? 0 : count(key, limit, fallback);
}

std::string Config::choice(const char* key, std::initializer_list<std::string_view> known) const {
  std::string value = text(key, std::string(*known.begin()));
  if (std::ranges::count(known, value) == 0) {
    fail(ErrorKind::kUnsupported, "{}: {} \"{:.40}\" is not supported", origin_, key, value);
  }
  return value;
}

std::vector<std::string> Config::texts(const char* key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_string))) {
    reject(key, "a list of strings");
  }
  return list->get<std::vector<std::string>>();
}

std::vector<int> Config::indices(const char* key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  const auto is_index = [](const Json& item) { return item.is_number_integer() && item >= 0 && item <= INT_MAX; };
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), is_index)) reject(key, "a list of whole numbers");
  return list->get<std::vector<int>>();
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto& item : object_->items()) names.push_back(item.key());
  return names;
}

std::optional<Config> Config::object(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return Config(*value, fmt::format("{}: {}", origin_, key));
}

}  // namespace coppice
