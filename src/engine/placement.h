#pragma once

#include "backend/backend.h"
#include "engine/memory_plan.h"

namespace coppice {

// Where a model runs, and in how much memory.
struct Placement {
  std::unique_ptr<Backend> backend;
  MemoryPlan plan;
};

// With the device "auto" that is the GPU, if there is one and the model fits it with a useful window, if only by
// streaming its experts. Otherwise it is the CPU, and the plan's remark says why a GPU was passed over.
Placement place_model(const PackedFile& target, const PackedFile* draft, const EngineOptions& options);

}  // namespace coppice
