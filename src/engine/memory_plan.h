#pragma once

#include "engine/engine_options.h"
#include "format/packed_file.h"

namespace coppice {

class Backend;

// How a budget is shared out when the window is full. All sizes are in bytes.
struct MemoryPlan {
  uint64_t budget = 0;
  int context = 0;
  uint64_t program = 0;  // What the backend does not count: code, tokenizer and the drafters' tables.
  uint64_t weights = 0;  // All but the experts.
  uint64_t drafter = 0;  // The draft model, with its KV.
  uint64_t state = 0;    // KV and recurrent state.
  uint64_t scratch = 0;
  uint64_t experts = 0;  // All of them, or their slots.
  bool streams = false;
  int expert_count = 0;
  int slots = 0;
  int slots_at_start = 0;  // Before KV has grown.

  // Two limits that overlap the shares above.
  uint64_t text_room = 0;   // For the states of all texts, running or cached.
  uint64_t cache_room = 0;  // For cached texts beside the longest.

  uint64_t total() const { return program + weights + drafter + state + scratch + experts; }
};

// The budget is the one in `options`, within any container's limit, or else the memory that is free. With no window
// there, it is the longest that fits. Throws kOutOfMemory, with the smallest budget that would do, if nothing fits.
MemoryPlan plan_memory(const Backend& backend, const PackedFile& target, const PackedFile* draft,
                       const EngineOptions& options);
MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options);

}  // namespace coppice
