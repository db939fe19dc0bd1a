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
  ModelSpec stack;                 // It has a width of its own.
  int pool = 0;                    // The tokens of each marginal that it chooses among.
  int depth = 0;                   // Of the deepest node that it proposes.
  bool learned_positions = false;  // A vector for each depth is added to its inputs, in place of RoPE.

  bool operator==(const WeaverSpec&) const = default;
};

// Gemma 4's assistant. Its stack has a width and a head of its own, and attends to the target's keys and values.
struct AssistantSpec {
  int target_width = 0;
  int clusters = 0;         // If set, the vocabulary is cut into so many equal parts, each with a centroid,
  int active_clusters = 0;  // and only the tokens of the best few have logits.

  bool operator==(const AssistantSpec&) const = default;
};

// A drafter that reads its target's hidden states and borrows its embedding: DFlash, an assistant, or else an MTP head.
struct DrafterSpec {
  ModelSpec stack;  // Attention layers, with the target's vocabulary.

  int block = 0;  // DFlash's rows: the root, then masks. 0 for the others.
  int mask_token = 0;
  int target_layers = 0;
  std::vector<int> tapped{};  // The target's layers whose outputs DFlash reads.
  std::optional<WeaverSpec> weaver{};
  std::optional<AssistantSpec> assistant{};

  bool is_dflash() const { return block > 0; }
  const char* kind() const {
    if (is_dflash()) return weaver ? "DFlash and Weaver" : "DFlash";
    return assistant ? "assistant" : "MTP";
  }
  int target_width() const { return assistant ? assistant->target_width : stack.width; }
  bool operator==(const DrafterSpec&) const = default;
};

// Throws kCorrupt, naming `origin`, for impossible sizes.
void check_spec(const DrafterSpec& spec, std::string_view origin);

// For each layer of an assistant, the target's last layer of the same kind that has keys and values. If there is none,
// or theirs have another shape, it throws kInvalidArgument with a reason that starts with "it".
std::vector<int> assistant_sources(const ModelSpec& stack, const ModelSpec& target);

Json spec_to_json(const DrafterSpec& spec);
DrafterSpec drafter_spec_from_json(const Json& json, std::string_view origin);

}  // namespace coppice
