#include "store/catalogue_view.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace coppice {

CatalogueView::CatalogueView(const Store& store, uint64_t memory_bytes)
    : memory(memory_bytes), free_disk(store.free_bytes()), models(store.list().models) {}

bool CatalogueView::is_installed(const CatalogueEntry& entry) const {
  return std::ranges::any_of(models, [&](const InstalledModel& model) {
    return entry.has_source(model.info.source) && !model.info.random_weights;
  });
}

bool CatalogueView::streams(const CatalogueEntry& entry) const {
  return lacking(entry).empty() && memory_needed(entry.size) + entry.size.experts > memory;
}

std::string_view CatalogueView::lacking(const CatalogueEntry& entry) const {
  if (memory_needed(entry.size) > memory) return "memory";
  return entry.size.total() > free_disk && !is_installed(entry) ? "disk" : "";
}

Json CatalogueView::json() const {
  Json entries = Json::array();
  for (const CatalogueEntry& entry : catalogue()) {
    Json& json = entries.emplace_back();
    json["model"] = entry.name;
    json["kind"] = entry.kind;
    json["source"] = entry.source;
    json["download_source"] = entry.download_source();
    json["default"] = entry.is_default;
    json["download_bytes"] = entry.download_bytes;
    json["bytes"] = entry.size.total();
    json["expert_bytes"] = entry.size.experts;
    json["memory_bytes"] = memory_needed(entry.size);
    json["estimated"] = entry.estimated;
    json["tested"] = entry.tested;
    if (!entry.drafter.empty()) json["draft_model"] = entry.drafter;
    if (!entry.qat_assistant.empty()) json["draft_model"] = entry.qat_assistant;
    json["installed"] = is_installed(entry);
    json["fits"] = lacking(entry).empty();
    json["streams"] = streams(entry);
    if (!lacking(entry).empty()) json["lacks"] = lacking(entry);
  }
  return {{"memory_bytes", memory}, {"free_disk_bytes", free_disk}, {"models", std::move(entries)}};
}

}  // namespace coppice
