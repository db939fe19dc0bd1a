#include "backend/vulkan/instance.h"

#include <mutex>

#include "base/error.h"

namespace coppice::vulkan {
namespace {

int rank_of(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vkGetPhysicalDeviceProperties(device, &properties);
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 0;
  return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 2 : 1;
}

}  // namespace

std::shared_ptr<Instance> Instance::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Instance> last;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Instance> instance = last.lock();
  if (!instance) last = instance = std::make_shared<Instance>();
  return instance;
}

Instance::Instance() {
  static const bool kHasLoader = volkInitialize() == VK_SUCCESS;
  if (!kHasLoader) fail(ErrorKind::kUnsupported, "cannot use Vulkan: its loader, libvulkan, is not installed");
  if (volkGetInstanceVersion() < VK_API_VERSION_1_2) {
    fail(ErrorKind::kUnsupported, "cannot use Vulkan: its loader is older than version 1.2");
  }
  auto application = typed<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Coppice";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = typed<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  // The loader hides MoltenVK unless asked. Newer headers have no names for these.
  const char* const portability = "VK_KHR_portability_enumeration";
  constexpr VkInstanceCreateFlags kListPortableDrivers = 1;
  if (has_extension(listed<VkExtensionProperties>(vkEnumerateInstanceExtensionProperties, nullptr), portability)) {
    info.flags = kListPortableDrivers;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  if (vkCreateInstance(&info, nullptr, &instance_) != VK_SUCCESS) {
    fail(ErrorKind::kUnsupported, "cannot use Vulkan: no driver for it is installed");
  }
  volkLoadInstance(instance_);
}

std::vector<VkPhysicalDevice> Instance::devices() const {
  auto devices = listed<VkPhysicalDevice>(vkEnumeratePhysicalDevices, instance_);
  std::ranges::stable_sort(devices, {}, rank_of);
  return devices;
}

}  // namespace coppice::vulkan
