#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "decode/tree_rule.h"
#include "model/model_spec.h"

namespace coppice {

struct EngineOptions {
  std::string device = "auto";  // auto, cpu, cuda or reference.
  int threads = 0;              // 0: as many as the process may use.
  int context = 0;              // The window in tokens. 0: the model's own, or what fits in memory.
  uint64_t memory = 0;          // Bytes for the whole process. 0: what is free.
  uint64_t gpu_memory = 0;      // The same on a GPU.
  KvType kv_type = KvType::kF16;
  bool lookup = true;                                // Draft from earlier occurrences in the text.
  bool recycle = true;                               // Draft from the target's earlier runners-up.
  std::optional<std::filesystem::path> draft_model;  // A small model or a trained drafter.
  bool mtp = true;        // Without one, draft with the model's own MTP head, if it has that.
  int draft_vocab = 0;    // The tokens that either may always draft. 0: as suits the vocabulary.
  int parallel = 1;       // Requests that share a pass, at most 32,
  int queue = 64;         // and how many more may wait.
  uint64_t reserved = 0;  // Bytes of `memory` that the caller needs for itself.
  int tree_size = 0;      // Nodes per pass, at most 32. 0: as measurements suggest.
  float skip_below = 0;   // Lossy: a streamed expert that is not in memory is left out if its weight is below this.
  RouteOverride route_override;  // These three are for benchmarks.
  bool whole_vocab = false;      // Sample and draft among all of the head's rows, however few tokens the tokenizer has.
  TreeRule tree_rule{};          // It needs a tree size.
};

}  // namespace coppice
