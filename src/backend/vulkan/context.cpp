#include "backend/vulkan/context.h"

#include "base/error.h"
#include "base/hash.h"

namespace coppice::vulkan {
namespace {

VkPhysicalDevice physical_device(const Instance& instance, int index) {
  const std::vector<VkPhysicalDevice> devices = instance.devices();
  if (index >= std::ssize(devices)) fail(ErrorKind::kUnsupported, "cannot use Vulkan: the device has been removed");
  return devices[index];
}

// One without graphics is preferred for the kernels, so that the desktop is not kept waiting behind them.
std::vector<uint32_t> choose_families(VkPhysicalDevice device) {
  const auto families = listed<VkQueueFamilyProperties>(vkGetPhysicalDeviceQueueFamilyProperties, device);
  const auto find = [&](VkQueueFlags wanted, VkQueueFlags unwanted) {
    const auto fits = [&](const auto& family) { return (family.queueFlags & (wanted | unwanted)) == wanted; };
    return static_cast<uint32_t>(std::ranges::find_if(families, fits) - families.begin());
  };
  uint32_t kernels = find(VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT);
  if (kernels == families.size()) kernels = find(VK_QUEUE_COMPUTE_BIT, 0);
  if (kernels == families.size())
    fail(ErrorKind::kUnsupported, "cannot use Vulkan: the device runs no compute shaders");
  const uint32_t copies = find(VK_QUEUE_TRANSFER_BIT, VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT);
  return copies == families.size() ? std::vector{kernels} : std::vector{kernels, copies};
}

VkDevice create_device(VkPhysicalDevice physical, const Adapter& adapter, std::span<const uint32_t> families) {
  const float priority = 0.5F;
  std::vector<VkDeviceQueueCreateInfo> queues;
  for (const uint32_t family : families) {
    queues.push_back({VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1, &priority});
  }
  auto features = typed<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  features.bufferDeviceAddress = features.timelineSemaphore = VK_TRUE;
  auto dots = typed<VkPhysicalDeviceShaderIntegerDotProductFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  dots.shaderIntegerDotProduct = VK_TRUE;
  auto info = typed<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features);
  std::vector<const char*> extensions;
  if (adapter.has_integer_dots) {
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    prepend(info, dots);
  }
  MatrixFeatures matrices{.matrices = VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
                                                    nullptr, VK_TRUE, VK_TRUE};
  if (adapter.matrices) {
    extensions.insert(extensions.end(), {kMatrixExtension, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME});
    features.vulkanMemoryModel = features.shaderInt8 = VK_TRUE;
    prepend(info, matrices);
    prepend(info, sizes);
  }
  if (adapter.import_alignment > 0) extensions.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  if (adapter.has_memory_budget) extensions.push_back(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (adapter.is_portability_subset) extensions.push_back(kPortabilitySubset);
  info.queueCreateInfoCount = queues.size();
  info.pQueueCreateInfos = queues.data();
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(physical, &info, nullptr, &device), "starting");
  return device;
}

}  // namespace

std::shared_ptr<Context> Context::shared(int index) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<Context>> contexts;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Context> context = contexts[index].lock();
  if (!context || context->is_lost()) contexts[index] = context = std::make_shared<Context>(index);
  return context;
}

Context::Context(int index)
    : physical_(physical_device(*instance_, index)),
      adapter_(describe_adapter(*instance_, physical_)),
      families_(choose_families(physical_)),
      device_(create_device(physical_, adapter_, families_)),
      pipelines_(std::make_unique<Pipelines>(device(), hash_append(adapter_.identity, hash_of_shaders()))) {
  vkGetPhysicalDeviceMemoryProperties(physical_, &memory_);
  for (const Lane lane : {Lane::kKernels, Lane::kUploads}) {
    vkGetDeviceQueue(device(), family(lane), 0, &queues_.at(static_cast<size_t>(lane)));
  }
}

Context::~Context() { vkDeviceWaitIdle(device()); }

void Context::submit(Lane lane, VkCommandBuffer commands, Point after, Point end) {
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const uint32_t waits = after.value > 0 ? 1 : 0;
  const VkTimelineSemaphoreSubmitInfo values{
      VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, waits, &after.value, 1, &end.value};
  const VkSubmitInfo info{
      VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, waits, &after.semaphore, &stages, 1, &commands, 1, &end.semaphore};
  const std::lock_guard lock(submitting_);
  const VkResult result = vkQueueSubmit(queues_.at(static_cast<size_t>(lane)), 1, &info, VK_NULL_HANDLE);
  if (result != VK_SUCCESS) is_lost_ = true;  // Whatever the cause, later work would rest on this.
  check(result, "taking work");
}

void Context::check(VkResult result, const char* action) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  vulkan::check(result, action);
}

}  // namespace coppice::vulkan
