#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "backend/vulkan/api.h"
#include "backend/vulkan/shaders.h"
#include "base/system.h"

namespace coppice::vulkan {

// A device's compiled kernels. Each is compiled when it is first needed, through a cache that is kept on disk.
// Any number of threads may use it.
class Pipelines {
 public:
  Pipelines(VkDevice device, uint64_t identity);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  VkPipelineLayout layout() const { return layout_; }
  VkPipeline get(const Kernel& kernel);
  // Writes the cache if it has grown, though not more than once a second. A process may be killed at any time.
  void save_now_and_then();

 private:
  VkPipeline compile(const Kernel& kernel);
  void save();

  VkDevice device_;
  std::string file_name_;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkPipelineCache cache_ = VK_NULL_HANDLE;

  std::mutex mutex_;
  std::map<Kernel, VkPipeline> compiled_;
  std::atomic<bool> has_unsaved_ = false;
  size_t saved_bytes_ = 0;
  Stopwatch since_saved_;
};

}  // namespace coppice::vulkan
