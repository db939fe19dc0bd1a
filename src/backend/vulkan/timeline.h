#pragma once

#include <deque>

#include "backend/vulkan/context.h"

namespace coppice::vulkan {

// One backend's command buffers for one lane. They are numbered from 1 as they are submitted, and end in that order.
class Timeline {
 public:
  // If it `spins`, a short wait keeps the core. Beside an integrated GPU that would take from its share of power.
  Timeline(Context& context, Context::Lane lane, bool spins);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  bool is_recording() const { return open_.commands != VK_NULL_HANDLE; }
  VkCommandBuffer commands();  // The open one, which this may begin.
  // Ends it. It starts once `after` has been reached.
  uint64_t submit(Context::Point after = {});
  uint64_t submitted() const { return submitted_; }
  Context::Point point(uint64_t number) const { return {semaphore_, number}; }
  void wait_for(uint64_t number);

 private:
  struct Batch {
    VkCommandPool pool = VK_NULL_HANDLE;
    VkCommandBuffer commands = VK_NULL_HANDLE;
    uint64_t number = 0;
  };

  bool has_ended(uint64_t number);
  void check_not_lost();

  Context& context_;
  Context::Lane lane_;
  bool spins_;
  VkSemaphore semaphore_ = VK_NULL_HANDLE;
  std::vector<VkCommandPool> pools_;
  Batch open_;
  std::deque<Batch> sent_;
  uint64_t submitted_ = 0;
  uint64_t ended_ = 0;
};

}  // namespace coppice::vulkan
