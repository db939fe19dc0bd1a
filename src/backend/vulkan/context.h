#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "backend/vulkan/adapter.h"
#include "backend/vulkan/instance.h"
#include "backend/vulkan/pipelines.h"

namespace coppice::vulkan {

// A logical device, with its queues and pipelines. All the backends on one GPU share it.
class Context {
 public:
  enum class Lane : uint8_t { kKernels, kUploads };

  // A point on a timeline semaphore. With a value of 0, none.
  struct Point {
    VkSemaphore semaphore = VK_NULL_HANDLE;
    uint64_t value = 0;
  };

  // That of Instance::devices()[index]. One that has been lost is replaced.
  static std::shared_ptr<Context> shared(int index);

  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  VkDevice device() const { return device_.get(); }
  const Adapter& adapter() const { return adapter_; }
  const VkPhysicalDeviceMemoryProperties& memory() const { return memory_; }
  uint64_t free_bytes() const { return free_bytes_of(physical_, adapter_); }
  Pipelines& pipelines() { return *pipelines_; }
  // By lane. Uploads have a family of their own if the device has a copy engine.
  std::span<const uint32_t> families() const { return families_; }
  uint32_t family(Lane lane) const { return lane == Lane::kKernels ? families_.front() : families_.back(); }

  void submit(Lane lane, VkCommandBuffer commands, Point after, Point end);
  // As vulkan::check, and notes a loss.
  void check(VkResult result, const char* action);
  bool is_lost() const { return is_lost_; }

 private:
  struct Destroy {
    void operator()(VkDevice device) const { vkDestroyDevice(device, nullptr); }
  };

  std::shared_ptr<Instance> instance_ = Instance::shared();
  VkPhysicalDevice physical_;
  Adapter adapter_;
  VkPhysicalDeviceMemoryProperties memory_{};
  std::vector<uint32_t> families_;
  std::unique_ptr<VkDevice_T, Destroy> device_;
  std::unique_ptr<Pipelines> pipelines_;
  std::mutex submitting_;
  std::array<VkQueue, 2> queues_{};
  std::atomic<bool> is_lost_ = false;
};

}  // namespace coppice::vulkan
