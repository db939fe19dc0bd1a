#pragma once

#include "backend/backend.h"
#include "experts/expert_reader.h"
#include "experts/expert_stats.h"
#include "experts/slot_memory.h"

namespace coppice {

struct StreamingOptions {
  uint64_t memory = 0;                     // For all that the backend holds. The slots get what the rest leaves.
  float skip_below = 0;                    // Lossy: outside prompts, a miss that no row weighs this much is not read.
  SlotMemory::Spare spare = spare_memory;  // For slots in unified memory.
  // A GPU with memory of its own needs these: the backend that keeps experts in RAM, and all that this may hold.
  Backend* host = nullptr;
  uint64_t host_bytes = 0;
};

// Experts that are ready, in ascending order.
struct ExpertWave {
  std::span<const ExpertWeights> experts{};
  bool on_host = false;  // They are in the memory of ExpertCache::host, and are to run there.
};

// Keeps some of a model's experts in a backend's memory, in one pool of slots for all layers. A layer requests its
// experts, and takes them in waves as they arrive. The expert that is expected to be needed last is evicted first, and
// the slots give way to any other allocation in the backend.
class ExpertCache {
 public:
  virtual ~ExpertCache() = default;

  // Before the first pass, in the order that passes visit them. Returns the layer's number here.
  virtual int add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) = 0;
  virtual void finish_loading() {}  // After the last.

  // Takes up whatever memory has come free. It also clears up after a pass that threw.
  virtual void begin_pass() = 0;
  // Starts fetching the missing experts of these routes, [rows][active], which must have just been viewed.
  // Drafted rows count as uses only once accepted.
  virtual void request(int layer, std::span<const Route> routes, bool is_prompt) = 0;
  // Starts on the likeliest experts that the next layer lacks, as far as the disk or the link would otherwise be idle.
  virtual void guess(int layer, std::span<const Route> routes) = 0;
  // Waits for more of the requested experts, and lets go of the last wave. Empty once all have been given. With
  // `in_order` the waves too are in ascending order, and none is on the host. Throws what a read threw.
  virtual ExpertWave next_wave(bool in_order) = 0;
  // These rows of the last pass, after its first, have joined the text.
  virtual void accept(std::span<const int> rows) = 0;
  virtual void forget_uses() = 0;

  // A second backend that can give an expert the same bits, if there is one.
  virtual Backend* host() const { return nullptr; }
  virtual ExpertStats stats() const = 0;
  virtual int slots() const = 0;
  virtual int64_t lendable_bytes() const = 0;  // To a prompt, which needs few slots.
};

std::unique_ptr<ExpertCache> make_expert_cache(Backend& backend, ExpertReader::Read read,
                                               const StreamingOptions& options);

}  // namespace coppice
