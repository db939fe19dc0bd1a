#include "store/catalogue.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {
namespace {

constexpr std::string_view kCatalogueJson =
#include "store/catalogue.json.inc"
    ;

// A model this small loses much by plain rounding, and is calibrated in about the time that its target takes to pull.
constexpr uint64_t kMostCalibratedBytes = 128 << 20;

std::vector<CatalogueEntry> read_catalogue() {
  std::vector<CatalogueEntry> entries;
  for (const Json& item : parse_json(kCatalogueJson, "the catalogue")) {
    const auto bytes = [&](const char* key) { return item.value(key, uint64_t{0}) * 1'000'000; };
    const Json& shape = item.at("shape");
    entries.push_back({item.at("name"),
                       item.at("source"),
                       bytes("download_mb"),
                       {bytes("resident_mb"), bytes("expert_mb")},
                       item.value("estimated", false),
                       item.value("tested", false),
                       item.value("drafter", ""),
                       item.value("gpu_drafter", ""),
                       shape.at(0),
                       shape.at(1),
                       shape.at(2)});
  }
  return entries;
}

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

const CatalogueEntry* entry_with(std::string CatalogueEntry::*field, std::string_view value) {
  const auto found = std::ranges::find(catalogue(), value, field);
  return found == catalogue().end() ? nullptr : &*found;
}

}  // namespace

const std::vector<CatalogueEntry>& catalogue() {
  static const std::vector<CatalogueEntry> entries = read_catalogue();
  return entries;
}

const CatalogueEntry* catalogue_entry(std::string_view name) {
  return entry_with(&CatalogueEntry::name, in_lower_case(name));
}

const CatalogueEntry* catalogue_entry_from(std::string_view source) {
  return entry_with(&CatalogueEntry::source, source);
}

std::string expand_catalogue_name(const std::string& text) {
  std::error_code unreachable;
  if (std::filesystem::exists(text, unreachable)) return text;
  const size_t colon = text.rfind(':');
  const size_t end = colon != std::string::npos && parse_quant(text.substr(colon + 1)) ? colon : text.size();
  const std::string name = text.substr(0, end);
  if (std::filesystem::exists(name, unreachable)) return text;
  if (const CatalogueEntry* entry = catalogue_entry(name)) return entry->source + text.substr(end);

  const std::string family = in_lower_case(name.substr(0, name.find(':'))) + ":";
  std::string known;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.name.starts_with(family)) known += (known.empty() ? "" : ", ") + entry.name;
  }
  if (!known.empty()) fail(ErrorKind::kNotFound, "{:.300} is not in the catalogue, which has {}", text, known);
  return text;
}

std::string catalogue_target_of(std::string_view drafter_source) {
  const CatalogueEntry* entry = entry_with(&CatalogueEntry::gpu_drafter, drafter_source);
  return entry != nullptr ? entry->source : "";
}

std::vector<std::string> default_drafters(const ModelInfo& target, bool on_gpu) {
  std::vector<std::string> names;
  const CatalogueEntry* own = target.random_weights ? nullptr : catalogue_entry_from(target.source);
  if (on_gpu && own != nullptr && !own->gpu_drafter.empty()) names.push_back(own->gpu_drafter);
  if (target.drafter) names.emplace_back(kOwnHead);
  if (target.drafter || target.random_weights) return names;
  for (const CatalogueEntry& entry : catalogue()) {
    const CatalogueEntry* drafter = catalogue_entry(entry.drafter);
    if (drafter == nullptr || entry.vocab != target.spec.vocab || entry.width != target.spec.width ||
        entry.layers != std::ssize(target.spec.layers)) {
      continue;
    }
    if (drafter->size.total() <= kMostCalibratedBytes) names.push_back(drafter->name + std::string(kCalibratedSuffix));
    names.push_back(drafter->source);
    break;
  }
  return names;
}

}  // namespace coppice
