#pragma once

#include "model/families/config.h"
#include "model/families/names.h"
#include "model/picture_rows.h"

// What each family with a vision tower makes of a checkpoint, and of an mmproj file.
namespace coppice {

struct FamilyTower {
  ModelSpec stack;
  TowerSpec spec;
  NameScheme names;
  std::vector<std::string> needed{};                                   // As in ImportPlan.
  std::vector<std::pair<std::string, std::string>> other_spellings{};  // As allow_spelling takes them.
  bool flat_patches = false;       // Its first matrix is stored as one, rather than as a convolution.
  bool halves_turn_apart = false;  // As in TensorPlan, for its queries and keys.
};

struct Mmproj {
  const GgufFacts& facts;
  Config clip;
  const ModelSpec& model;

  bool has(const std::string& tensor) const { return facts.shapes.contains(tensor); }
  int side_of(const std::string& tensor, size_t side) const;  // Throws if it has none.
  // As a config.json's "vision_config" and a processor's settings would be, as far as all families' agree.
  Json vision_config() const;
  Json processor() const;
};

FamilyTower describe_gemma4_tower(const Config& config, const Config& processor);
FamilyTower describe_gemma4_unified_tower(const Config& config, const Config& processor);
FamilyTower describe_qwen3_5_tower(const Config& config, const Config& processor);
FamilyTower describe_smolvlm_tower(const Config& config, const Config& processor);

FamilyTower describe_gemma4_mmproj(const Mmproj& file);
FamilyTower describe_gemma4_unified_mmproj(const Mmproj& file);
FamilyTower describe_qwen3_5_mmproj(const Mmproj& file);
FamilyTower describe_smolvlm_mmproj(const Mmproj& file);

// Sets how pixels are resampled and normalised. The spec holds the family's defaults.
void read_pixel_settings(const Config& processor, bool normalizes, TowerSpec& spec);
// Gives the stack a RoPE of which the first half turns with one axis, and the second with the other.
void add_axial_rope(double base, RopeAxis first, RopeAxis second, FamilyTower& tower);
NameScheme mmproj_names(const NameRules& own);

}  // namespace coppice
