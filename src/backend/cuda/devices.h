#pragma once

#include "backend/device.h"

// NVIDIA's GPUs, for backend/devices.cpp, which says what these mean. A build without CUDA has them too.
namespace coppice::cuda {

bool has_driver();
int device_count();
DeviceInfo describe(int index);
DeviceInfo start(int index);

}  // namespace coppice::cuda
