#pragma once

#include <memory>

#include "backend/vulkan/api.h"

namespace coppice::vulkan {

// The system's loader with its drivers. They take tens of megabytes, so it lasts only as long as something holds it.
class Instance {
 public:
  static std::shared_ptr<Instance> shared();  // Throws kUnsupported, with the cause.

  Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() { vkDestroyInstance(instance_, nullptr); }

  VkInstance handle() const { return instance_; }
  // Graphics cards come first, then integrated GPUs, and software last.
  std::vector<VkPhysicalDevice> devices() const;

 private:
  VkInstance instance_ = VK_NULL_HANDLE;
};

}  // namespace coppice::vulkan
