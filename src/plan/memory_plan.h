#pragma once

#include <optional>
#include <string>

#include "backend/device.h"
#include "model/layer_range.h"

namespace coppice {

// The user's limits and choices that a plan depends on.
struct PlanOptions {
  int context = 0;          // The window in tokens. 0: the model's own, or what fits in memory.
  uint64_t memory = 0;      // Bytes of the host's, for the whole process. 0: what is free.
  uint64_t gpu_memory = 0;  // The same on a GPU.
  KvType kv_type = KvType::kF16;
  bool mtp = true;        // Without a draft model, draft with the model's own MTP head, if it has that.
  int draft_vocab = 0;    // The tokens that either may always draft. 0: as suits the vocabulary.
  int parallel = 1;       // Requests that share a pass, at most 32.
  uint64_t reserved = 0;  // Bytes of `memory` that the caller needs for itself.
};

// How one device's budget is shared out when the window is full. All sizes are in bytes.
struct PoolPlan {
  DeviceInfo device;
  LayerRange layers;
  uint64_t budget = 0;
  uint64_t program = 0;  // What the backend does not count: code, tokenizer, the drafters' tables and any driver.
  uint64_t weights = 0;  // All but the experts.
  uint64_t drafter = 0;  // The draft model, with its KV.
  uint64_t state = 0;    // KV and recurrent state.
  uint64_t scratch = 0;
  uint64_t experts = 0;  // All of them, or their slots.

  // Two limits that overlap the shares above.
  uint64_t text_room = 0;   // For the states of all texts, running or cached.
  uint64_t cache_room = 0;  // For cached texts beside the longest.

  uint64_t total() const { return program + weights + drafter + state + scratch + experts; }
};

// Where a model runs. Its own pool is that of the last layers, the head and the drafter.
struct MemoryPlan : PoolPlan {
  std::optional<PoolPlan> host_part{};  // The first layers, if the GPU has no room for them.
  std::string remark{};                 // Why a GPU was passed over, if one was.
  int context = 0;

  bool streams = false;
  int expert_count = 0;
  int slots = 0;
  int slots_at_start = 0;  // Before KV has grown.
  // If experts stream to a GPU's own memory: the host, which keeps them in this many bytes and may run them.
  std::optional<DeviceInfo> expert_host{};
  uint64_t host_experts = 0;

  bool on_gpu() const { return device.is_gpu; }
  bool is_all_on_gpu() const { return on_gpu() && !host_part; }
};

}  // namespace coppice
