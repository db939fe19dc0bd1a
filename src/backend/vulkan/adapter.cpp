#include "backend/vulkan/adapter.h"

#include <fmt/core.h>

#include "backend/vulkan/shaders.h"
#include "base/hash.h"

namespace coppice::vulkan {
namespace {

constexpr uint32_t kNeededSharedBytes = 32 << 10;
constexpr uint32_t kAmdVendor = 0x1002;

// A card's largest heap of its own. All of an integrated GPU's heaps are RAM, however its driver divides them.
std::vector<uint32_t> heaps_of(const VkPhysicalDeviceMemoryProperties& memory, bool is_card) {
  std::vector<uint32_t> heaps;
  for (uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
    if (!is_card || (memory.memoryHeaps[heap].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) heaps.push_back(heap);
  }
  if (!is_card) return heaps;
  return {std::ranges::max(heaps, {}, [&](uint32_t heap) { return memory.memoryHeaps[heap].size; })};
}

std::string lack_of(const VkPhysicalDeviceLimits& limits, const VkPhysicalDeviceVulkan11Properties& subgroups,
                    const VkPhysicalDeviceVulkan12Properties& floats,
                    const VkPhysicalDeviceVulkan12Features& features) {
  if (features.bufferDeviceAddress == VK_FALSE) return "buffer device addresses";
  if (features.timelineSemaphore == VK_FALSE) return "timeline semaphores";
  if (subgroups.subgroupSize < 4 || (subgroups.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0) {
    return "shuffles in subgroups of at least 4";
  }
  if (floats.shaderSignedZeroInfNanPreserveFloat32 == VK_FALSE) return "floats that keep infinities and NaNs";
  if (std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) < kThreads) {
    return fmt::format("workgroups of {} threads", kThreads);
  }
  return limits.maxComputeSharedMemorySize < kNeededSharedBytes ? "32 KB of shared memory" : "";
}

void add_features(const Instance& instance, VkPhysicalDevice device, Adapter& adapter) {
  const auto extensions = listed<VkExtensionProperties>(vkEnumerateDeviceExtensionProperties, device, nullptr);
  auto subgroups = typed<VkPhysicalDeviceVulkan11Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  auto driver =
      typed<VkPhysicalDeviceVulkan12Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, &subgroups);
  auto properties = typed<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &driver);
  auto core = typed<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  auto features = typed<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &core);

  auto dot_speeds = typed<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  auto dots = typed<VkPhysicalDeviceShaderIntegerDotProductFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  if (has_extension(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    prepend(properties, dot_speeds);
    prepend(features, dots);
  }
  auto imports = typed<VkPhysicalDeviceExternalMemoryHostPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT);
  if (has_extension(extensions, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) prepend(properties, imports);
  MatrixFeatures matrices;
  auto sizes = typed<VkPhysicalDeviceSubgroupSizeControlProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  if (has_extension(extensions, kMatrixExtension) &&
      has_extension(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    prepend(features, matrices);
    prepend(properties, sizes);
  }
  vkGetPhysicalDeviceProperties2(device, &properties);
  vkGetPhysicalDeviceFeatures2(device, &features);

  adapter.driver = fmt::format("{} {}", driver.driverName, driver.driverInfo);
  adapter.lack = lack_of(properties.properties.limits, subgroups, driver, core);
  adapter.identity = hash_append(adapter.identity, subgroups.subgroupSize);
  adapter.has_integer_dots = dots.shaderIntegerDotProduct == VK_TRUE;
  adapter.has_fast_integer_dots =
      adapter.has_integer_dots && dot_speeds.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE;
  if (matrices.matrices == VK_TRUE && adapter.has_integer_dots && core.vulkanMemoryModel == VK_TRUE &&
      core.shaderInt8 == VK_TRUE && (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0) {
    adapter.matrices = best_matrix_shape(instance.handle(), device, static_cast<int>(sizes.minSubgroupSize));
  }
  // Intel's with subgroups of 8 are slower than its dot products. AMD's own drivers also claim them before RDNA 3,
  // which was its first with dot products of mixed signs.
  const bool is_older_amd = properties.properties.vendorID == kAmdVendor &&
                            dot_speeds.integerDotProduct4x8BitPackedMixedSignednessAccelerated == VK_FALSE;
  adapter.has_fast_matrices =
      adapter.matrices && adapter.has_fast_integer_dots && sizes.minSubgroupSize > 8 && !is_older_amd;
  adapter.has_memory_budget = has_extension(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  adapter.is_portability_subset = has_extension(extensions, kPortabilitySubset);
  adapter.largest_allocation = subgroups.maxMemoryAllocationSize;
  adapter.import_alignment = imports.minImportedHostPointerAlignment;
}

}  // namespace

Adapter describe_adapter(const Instance& instance, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vkGetPhysicalDeviceProperties(device, &properties);
  Adapter adapter{.name = properties.deviceName,
                  .driver = {},
                  .is_card = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                  .is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU};
  for (const uint32_t part : {properties.vendorID, properties.deviceID, properties.driverVersion}) {
    adapter.identity = hash_append(adapter.identity, part);
  }
  for (const uint8_t part : properties.pipelineCacheUUID) adapter.identity = hash_append(adapter.identity, part);
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.lack = "a driver for Vulkan 1.2";
    return adapter;
  }
  add_features(instance, device, adapter);
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(device, &memory);
  for (const uint32_t heap : heaps_of(memory, adapter.is_card)) adapter.memory_bytes += memory.memoryHeaps[heap].size;
  return adapter;
}

uint64_t free_bytes_of(VkPhysicalDevice device, const Adapter& adapter) {
  if (!adapter.has_memory_budget) return adapter.is_card ? adapter.memory_bytes / 8 * 7 : adapter.memory_bytes;
  auto budget =
      typed<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  auto memory =
      typed<VkPhysicalDeviceMemoryProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget);
  vkGetPhysicalDeviceMemoryProperties2(device, &memory);
  uint64_t free = 0;
  for (const uint32_t heap : heaps_of(memory.memoryProperties, adapter.is_card)) {
    free += budget.heapBudget[heap] - std::min(budget.heapBudget[heap], budget.heapUsage[heap]);
  }
  return free;
}

}  // namespace coppice::vulkan
