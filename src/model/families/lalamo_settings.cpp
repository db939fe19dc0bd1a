#include "model/families/lalamo_settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {

LalamoSettings LalamoSettings::part(const char* key) const {
  if (!has(key)) fail(ErrorKind::kCorrupt, "{}: \"{}\" is missing", origin(), key);
  return {json_->at(key), fmt::format("{}: {}", origin(), key)};
}

std::vector<LalamoSettings> LalamoSettings::parts(const char* key) const {
  if (!has(key) || !json_->at(key).is_array()) fail(ErrorKind::kCorrupt, "{}: \"{}\" must be a list", origin(), key);
  std::vector<LalamoSettings> items;
  for (const Json& item : json_->at(key)) {
    items.emplace_back(item, fmt::format("{}: {}[{}]", origin(), key, items.size()));
  }
  return items;
}

std::string LalamoSettings::type(std::initializer_list<std::string_view> known) const {
  std::string name = text("type");
  if (std::ranges::count(known, name) == 0) {
    fail(ErrorKind::kUnsupported, "{}: lalamo's {:.60} is not supported", origin(), name);
  }
  return name;
}

void LalamoSettings::refuse_all_but(std::initializer_list<std::string_view> known) const {
  for (const auto& item : json_->items()) {
    const bool is_off = item.value().empty() || item.value() == false;
    if (!is_off && std::ranges::count(known, item.key()) == 0) refuse(item.key());
  }
}

void LalamoSettings::refuse(std::string_view key) const {
  fail(ErrorKind::kUnsupported,
       "{}: lalamo's setting \"{:.60}\" is not supported: the model is of another kind, or from another version of "
       "lalamo",
       origin(), key);
}

}  // namespace coppice
