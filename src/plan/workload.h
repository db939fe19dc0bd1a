#pragma once

#include "backend/device.h"
#include "model/drafter_spec.h"

namespace coppice {

// These raise a workload's sizes to those of a model or a trained drafter that will run on its device.
void add_work(Workload& workload, const ModelSpec& spec);
void add_work(Workload& workload, const DrafterSpec& spec);

// Throws kUnsupported, naming the size, if the device's kernels cannot take it.
void check_limits(const DeviceInfo& device, const Extents& extents);

}  // namespace coppice
