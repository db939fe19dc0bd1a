#pragma once

#include "backend/devices.h"
#include "plan/memory_plan.h"
#include "plan/stored_model.h"

namespace coppice {

// Decides where a model's layers, experts and drafter live, its window, and each device's budget. It only counts: it
// opens no device and reads no file.
//
// It takes the GPU for as much as fits with a useful window: all of the model, all but its streamed experts, or a dense
// model's last layers. Otherwise it takes the host, and the plan's remark says why. With no window in `options`, that
// is the longest that fits. Throws kOutOfMemory, with the smallest budget that would do, if nothing fits.
MemoryPlan plan_memory(const StoredModel& target, const StoredModel* draft, const PlanOptions& options,
                       const Devices& devices);

// The least of the host's memory in which the model runs there, with a window of a few thousand tokens.
uint64_t least_host_memory(const StoredModel& model, const DeviceInfo& host);

}  // namespace coppice
