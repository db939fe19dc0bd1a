#pragma once

#include <climits>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "backend/shapes.h"

namespace coppice {

class Backend;

// Every device takes this many rows at once. Shorter prompts, and batches of draft blocks, are never cut.
constexpr int kFewestChunkRows = 120;

// The largest sizes in a model, or the largest that a device's kernels can take.
struct Extents {
  int columns = 0;  // Of a matrix.
  int head_dim = 0;
  int delta_key_dim = 0;
  int delta_value_dim = 0;
  int experts = 0;         // In a layer,
  int active_experts = 0;  // and for a token.
};

// What decides how much scratch a backend allocates for itself.
struct Workload {
  Extents extents;
  int heads = 0;
  int width = 0;         // Of the residual.
  int expert_width = 0;  // Of an expert's hidden rows.
  int vocab = 0;         // 0 if it samples nothing.
  int context = 0;
  int routed_rows = 0;  // The most that go through experts together.
};

// All that can be known of a device without making a backend on it. Plans are made from this alone.
struct DeviceInfo {
  std::string id;    // As --device takes it.
  std::string kind;  // The name of its backend.
  std::string name;
  std::string driver{};  // Its name and version, if it has one.
  // If set, the device must pass a checkup before it is used, and again whenever this changes.
  uint64_t identity = 0;

  bool is_software = false;    // A GPU that the host's cores act out.
  bool is_gpu = false;         // Its work is queued, and runs while the host goes on.
  bool unified = true;         // Its memory is the host's RAM.
  bool exact_experts = false;  // It honours ExpertPass::exact.

  bool records_steps = false;  // The first few passes of each size are slow, while they are recorded for replay.

  uint64_t memory_bytes = 0;
  uint64_t free_bytes = 0;               // That this process could take just now, with the driver's part.
  uint64_t driver_bytes = 0;             // What its driver takes of that memory,
  uint64_t host_driver_bytes = 0;        // and of the host's.
  uint64_t largest_buffer = UINT64_MAX;  // That is wise to ask for. Larger weights are loaded a layer to a buffer.

  int threads = 1;     // Of the host, that do its arithmetic.
  int chunk_rows = 0;  // How many rows of a prompt to give an operation at once. A plan may lower it.
  Extents limits{INT_MAX, INT_MAX, INT_MAX, INT_MAX, INT_MAX, INT_MAX};

  size_t (*kv_page_bytes)(const KvShape& shape) = nullptr;
  size_t (*delta_state_bytes)(const DeltaNetShape& shape) = nullptr;
  uint64_t (*scratch_bytes)(const DeviceInfo& device, const Workload& workload) = nullptr;  // At most.

  std::function<std::unique_ptr<Backend>(const DeviceInfo& device)> make_backend;
};

}  // namespace coppice
