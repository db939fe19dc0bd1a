#pragma once

#include "base/json.h"
#include "store/store.h"

namespace coppice {

// The catalogue, judged against one store and an amount of memory.
struct CatalogueView {
  CatalogueView(const Store& store, uint64_t memory_bytes);

  bool is_installed(const CatalogueEntry& entry) const;
  bool streams(const CatalogueEntry& entry) const;
  std::string_view lacking(const CatalogueEntry& entry) const;  // "memory", "disk", or empty if it fits.
  Json json() const;

  uint64_t memory;
  uint64_t free_disk;
  std::vector<InstalledModel> models;
};

}  // namespace coppice
