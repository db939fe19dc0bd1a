#pragma once

#include <string>

#include "backend/vulkan/instance.h"
#include "backend/vulkan/matrices.h"

namespace coppice::vulkan {

// What a physical device says of itself.
struct Adapter {
  std::string name;
  std::string driver;     // Its name and version.
  uint64_t identity = 0;  // Changes with the device or its driver.
  std::string lack{};     // The first thing that the shaders need and it does not have, if any.
  bool is_card = false;   // It has memory of its own.
  bool is_software = false;

  bool has_integer_dots = false;
  bool has_fast_integer_dots = false;
  std::optional<MatrixShape> matrices{};  // Of the cooperative ones.
  bool has_fast_matrices = false;
  bool has_memory_budget = false;
  bool is_portability_subset = false;

  uint64_t memory_bytes = 0;
  uint64_t largest_allocation = 0;
  size_t import_alignment = 0;  // Of host pages that it can use in place. 0 if it cannot.
};

constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";  // Newer headers have no name for it.

Adapter describe_adapter(const Instance& instance, VkPhysicalDevice device);

// What this process could still take of Adapter::memory_bytes.
uint64_t free_bytes_of(VkPhysicalDevice device, const Adapter& adapter);

}  // namespace coppice::vulkan
