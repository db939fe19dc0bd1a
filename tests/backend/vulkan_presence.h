#pragma once

#include <iostream>
#include <optional>

#include "backend/vulkan/devices.h"
#include "base/error.h"

#ifdef COPPICE_HAS_VULKAN
#include "backend/vulkan/context.h"
#include "backend/vulkan/traits.h"
#endif

namespace coppice {

// Whether there is a device for the tests whose names start with Vulkan. ctest fails them if there is not.
inline bool tests_vulkan() {
  static const bool kAnswer = [] {
    try {
      return vulkan::device_count() > 0;
    } catch (const Error& error) {
      std::cout << "NOT RUN: the tests on Vulkan (" << error.what() << ")\n";
      return false;
    }
  }();
  return kAnswer;
}

// The first device, without its checkup. If `flipped`, it has the other kind of memory and the other products.
inline DeviceInfo vulkan_device([[maybe_unused]] bool flipped = false) {
  static const auto* const kDevice =
      new DeviceInfo(vulkan::start(0));  // It keeps the pipelines, and outlives the driver.
#ifdef COPPICE_HAS_VULKAN
  if (flipped) {
    const vulkan::Adapter adapter = vulkan::Context::shared(0)->adapter();
    using vulkan::Products;
    const Products products = adapter.has_fast_integer_dots || !adapter.has_integer_dots ? Products::kPortable
                              : adapter.matrices                                         ? Products::kMatrices
                                                                                         : Products::kDots;
    return vulkan::with_traits(*kDevice, {adapter.is_card, products});
  }
#endif
  return *kDevice;
}

}  // namespace coppice
