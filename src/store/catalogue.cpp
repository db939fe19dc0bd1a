#include "store/catalogue.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/lower_case.h"

namespace coppice {
namespace {

constexpr std::string_view kCatalogueJson =
#include "store/catalogue.json.inc"
    ;

// A model this small loses much by plain rounding, and is calibrated in about the time that its target takes to pull.
constexpr uint64_t kMostCalibratedBytes = 128 << 20;

std::vector<std::string> names_of_small_model(const CatalogueEntry& entry) {
  if (entry.size.total() > kMostCalibratedBytes) return {entry.source};
  return {entry.name + std::string(kCalibratedSuffix), entry.source};
}

std::vector<CatalogueEntry> read_catalogue() {
  std::vector<CatalogueEntry> entries;
  for (const Json& item : parse_json(kCatalogueJson, "the catalogue")) {
    const auto bytes = [&](const char* key) { return item.value(key, uint64_t{0}) * 1'000'000; };
    const Json& shape = item.at("shape");
    entries.push_back({item.at("name"),
                       item.at("source"),
                       item.value("smaller_source", ""),
                       bytes("download_mb"),
                       {bytes("resident_mb"), bytes("expert_mb")},
                       item.value("default", false),
                       item.value("estimated", false),
                       item.value("tested", false),
                       item.value("drafter", ""),
                       item.value("gpu_drafter", ""),
                       item.value("weaver", ""),
                       item.value("woven_revision", ""),
                       item.value("assistant", ""),
                       item.value("qat_assistant", ""),
                       shape.at(0),
                       shape.at(1),
                       shape.at(2),
                       item.value("kind", "chat")});
  }
  return entries;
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
  const std::string lower = in_lower_case(name);
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.is_default && (lower == entry.family() || lower == entry.family() + ":latest")) return &entry;
  }
  return entry_with(&CatalogueEntry::name, lower);
}

const CatalogueEntry* catalogue_entry_from(std::string_view source) {
  return entry_with(&CatalogueEntry::source, source);
}

const CatalogueEntry* catalogue_entry_woven_by(std::string_view weaver) {
  return entry_with(&CatalogueEntry::weaver, weaver);
}

const CatalogueEntry* catalogue_entry_of(const ModelInfo& model) {
  const auto found =
      std::ranges::find_if(catalogue(), [&](const CatalogueEntry& entry) { return entry.has_source(model.source); });
  return found == catalogue().end() ? nullptr : &*found;
}

std::string catalogue_sizes_for(std::string_view name) {
  const std::string family = in_lower_case(name.substr(0, name.find(':')));
  std::string names;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.family() == family) names += (names.empty() ? "" : ", ") + entry.name;
  }
  return names;
}

std::string catalogue_target_of(std::string_view drafter_source) {
  const CatalogueEntry* entry = entry_with(&CatalogueEntry::gpu_drafter, drafter_source);
  if (entry == nullptr) entry = catalogue_entry_woven_by(drafter_source);
  return entry != nullptr ? entry->source : "";
}

std::vector<std::string> general_drafters() { return names_of_small_model(*catalogue_entry("smollm2:135m")); }

std::vector<std::string> default_drafters(const ModelInfo& target, bool on_gpu) {
  std::vector<std::string> names;
  const CatalogueEntry* own = target.random_weights ? nullptr : catalogue_entry_of(target);
  if (on_gpu && own != nullptr && !own->gpu_drafter.empty()) names.push_back(own->gpu_drafter);
  if (target.drafter) names.emplace_back(kOwnHead);
  if (target.drafter || target.random_weights) return names;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.vocab != target.spec.vocab || entry.width != target.spec.width ||
        entry.layers != std::ssize(target.spec.layers)) {
      continue;
    }
    // Gemma 3 has a size with the same shape.
    if (!entry.assistant.empty() && target.family.starts_with(entry.family())) {
      return {in_lower_case(target.source).find("qat") != std::string::npos ? entry.qat_assistant : entry.assistant};
    }
    const CatalogueEntry* drafter = catalogue_entry(entry.drafter);
    if (drafter == nullptr) continue;
    std::ranges::copy(names_of_small_model(*drafter), std::back_inserter(names));
    break;
  }
  return names;
}

}  // namespace coppice
