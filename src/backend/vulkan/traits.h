#pragma once

#include "backend/device.h"

namespace coppice::vulkan {

// All give the same sums.
enum class Products : uint8_t {
  kPortable,  // On floats alone.
  kDots,      // With dot products of packed bytes.
  kMatrices,  // The same, and for prompts with cooperative matrices.
};

// How a device is used.
struct Traits {
  bool unified = true;  // Its memory is the host's.
  Products products = Products::kPortable;
};

// As `device`, which has been started, but used in that way. A test may ask for what is possible there but not quick.
DeviceInfo with_traits(DeviceInfo device, const Traits& traits);

}  // namespace coppice::vulkan
