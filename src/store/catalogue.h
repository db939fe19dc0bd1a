#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/model_info.h"
#include "store/fit.h"

namespace coppice {

// A model with a short name. The data is in catalogue.json.
struct CatalogueEntry {
  std::string name;    // Such as "family:9b".
  std::string source;  // A hub repo.
  uint64_t download_bytes = 0;
  ModelSize size;           // At the default width.
  bool estimated = false;   // The sizes were not worked out from this checkpoint's own config.
  bool tested = false;      // It has been run on its real weights.
  std::string drafter;      // Another entry's name, or empty.
  std::string gpu_drafter;  // A trained drafter's repo, if that is better on a GPU.
  // A model with these is taken for this one when a drafter is chosen: they survive renaming and fine-tuning.
  int vocab = 0;
  int width = 0;
  int layers = 0;
};

const std::vector<CatalogueEntry>& catalogue();

// Null if there is none. A name is matched in any case.
const CatalogueEntry* catalogue_entry(std::string_view name);
const CatalogueEntry* catalogue_entry_from(std::string_view source);

// Puts the source in place of a catalogue name, keeping a width's suffix. Any other text, and a path that exists, is
// returned as it is, except that a known family with an unknown size is kNotFound.
std::string expand_catalogue_name(const std::string& text);

// After a catalogue name, it means that model calibrated on the built-in text.
constexpr std::string_view kCalibratedSuffix = "-calibrated";
constexpr std::string_view kOwnHead = "mtp";

// What may draft for this model, best first: names for Store::resolve, or kOwnHead. A small model is found whatever
// name or folder the target was installed from.
std::vector<std::string> default_drafters(const ModelInfo& target, bool on_gpu = false);
// The repo that the catalogue pairs with this trained drafter's, or empty.
std::string catalogue_target_of(std::string_view drafter_source);

}  // namespace coppice
