#pragma once

#include "backend/device.h"

// The GPUs that Vulkan reaches, as backend/devices.cpp asks for them.
namespace coppice::vulkan {

bool has_driver();
int device_count();
DeviceInfo describe(int index);
DeviceInfo start(int index);

}  // namespace coppice::vulkan
