// Stands in for the Vulkan loader, and loses the device while the file that LOSE_DEVICE_IF names exists.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

static PFN_vkQueueSubmit real_submit;

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  return access(getenv("LOSE_DEVICE_IF"), F_OK) == 0 ? VK_ERROR_DEVICE_LOST : real_submit(queue, count, work, fence);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkGetInstanceProcAddr find = dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_DEEPBIND), "vkGetInstanceProcAddr");
  if (strcmp(name, "vkQueueSubmit") != 0) return find(instance, name);
  real_submit = (PFN_vkQueueSubmit)find(instance, name);
  return (PFN_vkVoidFunction)submit;
}
