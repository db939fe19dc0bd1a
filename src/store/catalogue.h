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
  std::string name;             // Such as "family:9b".
  std::string source;           // The maker's repo.
  std::string smaller_source;   // A GGUF file in a repo, which is downloaded in its place for q4; or empty.
  uint64_t download_bytes = 0;  // Of download_source().
  ModelSize size;               // At the default width, from there.
  bool is_default = false;      // The family's name alone means this size.
  bool estimated = false;       // The sizes were not worked out from this checkpoint's own config.
  bool tested = false;          // It has been run on its real weights.
  std::string drafter;          // Another entry's name, or empty.
  std::string gpu_drafter;      // A trained drafter's repo, if that is better on a GPU.
  std::string weaver;           // The repo of a Weaver that is published without that drafter,
  std::string woven_revision;   // and the drafter's commit that it was trained on.
  std::string assistant;        // The repo of a Gemma 4 model's assistant,
  std::string qat_assistant;    // and of the one for its quantisation-aware weights.
  // A model with these is taken for this one when a drafter is chosen: they survive renaming and fine-tuning.
  int vocab = 0;
  int width = 0;
  int layers = 0;
  std::string kind;  // "chat", "embedder" or "reranker".

  std::string family() const { return name.substr(0, name.find(':')); }
  const std::string& download_source() const { return smaller_source.empty() ? source : smaller_source; }
  bool has_source(std::string_view location) const { return location == source || location == download_source(); }
};

const std::vector<CatalogueEntry>& catalogue();

// Null if there is none. A name is matched in any case, and "family" or "family:latest" means the default size.
const CatalogueEntry* catalogue_entry(std::string_view name);
// By the maker's repo.
const CatalogueEntry* catalogue_entry_from(std::string_view source);
// By the repo of its Weaver.
const CatalogueEntry* catalogue_entry_woven_by(std::string_view weaver);
// By either of its sources.
const CatalogueEntry* catalogue_entry_of(const ModelInfo& model);

// The names in the family that `name` starts with, with commas between. Empty for an unknown family.
std::string catalogue_sizes_for(std::string_view name);

// After a catalogue name, it means that model calibrated on the built-in text.
constexpr std::string_view kCalibratedSuffix = "-calibrated";
constexpr std::string_view kOwnHead = "mtp";

// What may draft for this model, best first: names for Store::resolve, or kOwnHead. A small model or an assistant is
// found whatever name or folder the target was installed from.
std::vector<std::string> default_drafters(const ModelInfo& target, bool on_gpu = false);
// The same for the small model that can draft for any, through its text.
std::vector<std::string> general_drafters();
// The repo that the catalogue pairs with this trained drafter's, or empty.
std::string catalogue_target_of(std::string_view drafter_source);

}  // namespace coppice
