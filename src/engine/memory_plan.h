#pragma once

#include "engine/engine_options.h"
#include "format/packed_file.h"

namespace coppice {

class Backend;

// How a budget is shared out when the window is full. All sizes are in bytes.
struct MemoryPlan {
  bool on_gpu = false;        // The sizes are then of its memory, but for this:
  uint64_t host_experts = 0;  // streamed experts that are kept in the host's.
  std::string remark;         // Why a GPU was passed over, if one was.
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
MemoryPlan plan_memory(Backend& backend, const PackedFile& target, const PackedFile* draft,
                       const EngineOptions& options);
// On the device that place_model chooses.
MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options);

}  // namespace coppice
