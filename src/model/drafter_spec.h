#pragma once

#include <optional>

#include "model/model_spec.h"

namespace coppice {

// How the names of a trained drafter's tensors start, and of those of its Weaver.
constexpr std::string_view kDrafterPrefix = "drafter.";
constexpr std::string_view kWeaverPrefix = "drafter.weaver.";

constexpr int kMaxDraftBlock = 32;
constexpr int kMaxDraftTaps = 32;
constexpr int kMaxDraftPool = 4096;

// Corrects DFlash's marginals for the tokens above each node.
struct WeaverSpec {
  ModelSpec stack;  // It has a width of its own.
  int pool = 0;     // The tokens of each marginal that it chooses among.
  int depth = 0;    // Of the deepest node that it proposes.

  bool operator==(const WeaverSpec&) const = default;
};

// A drafter that reads its target's hidden states, and borrows its embedding and head: DFlash, or else an MTP head.
struct DrafterSpec {
  ModelSpec stack;  // Attention layers, with the target's width and vocabulary.

  int block = 0;  // DFlash's rows: the root, then masks. 0 for an MTP head.
  int mask_token = 0;
  int target_layers = 0;
  std::vector<int> taps{};  // The target's layers whose outputs DFlash reads.
  std::optional<WeaverSpec> weaver{};

  bool is_dflash() const { return block > 0; }
  const char* kind() const { return !is_dflash() ? "MTP" : weaver ? "DFlash and Weaver" : "DFlash"; }
  bool operator==(const DrafterSpec&) const = default;
};

// Throws kCorrupt, naming `origin`, for impossible sizes.
void check_spec(const DrafterSpec& spec, std::string_view origin);

Json spec_to_json(const DrafterSpec& spec);
DrafterSpec drafter_spec_from_json(const Json& json, std::string_view origin);

}  // namespace coppice
