#include "backend/vulkan/timeline.h"

#include <utility>

namespace coppice::vulkan {
namespace {

constexpr size_t kMostBatches = 32;
constexpr double kMostSpinSeconds = 0.02;

VkResult await(VkDevice device, const Context::Point& point) {
  const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &point.semaphore, &point.value};
  return vkWaitSemaphores(device, &info, UINT64_MAX);
}

}  // namespace

Timeline::Timeline(Context& context, Context::Lane lane, bool spins) : context_(context), lane_(lane), spins_(spins) {
  auto type = typed<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
  const auto info = typed<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type);
  context_.check(vkCreateSemaphore(context_.device(), &info, nullptr, &semaphore_), "starting");
}

Timeline::~Timeline() {
  await(context_.device(), point(submitted_));
  for (VkCommandPool pool : pools_) vkDestroyCommandPool(context_.device(), pool, nullptr);
  vkDestroySemaphore(context_.device(), semaphore_, nullptr);
}

VkCommandBuffer Timeline::commands() {
  if (is_recording()) return open_.commands;
  check_not_lost();
  if (sent_.size() == kMostBatches) wait_for(sent_.front().number);
  Batch batch;
  if (!sent_.empty() && has_ended(sent_.front().number)) {
    batch = sent_.front();
    sent_.pop_front();
    context_.check(vkResetCommandPool(context_.device(), batch.pool, 0), "recording work");
  } else {
    const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                       VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, context_.family(lane_)};
    context_.check(vkCreateCommandPool(context_.device(), &pool, nullptr, &batch.pool), "recording work");
    pools_.push_back(batch.pool);
    const VkCommandBufferAllocateInfo buffer{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, batch.pool,
                                             VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    context_.check(vkAllocateCommandBuffers(context_.device(), &buffer, &batch.commands), "recording work");
  }
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                       VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, nullptr};
  context_.check(vkBeginCommandBuffer(batch.commands, &begin), "recording work");
  open_ = batch;
  return open_.commands;
}

uint64_t Timeline::submit(Context::Point after) {
  Batch batch = std::exchange(open_, {});
  batch.number = submitted_ + 1;
  check_not_lost();
  context_.check(vkEndCommandBuffer(batch.commands), "recording work");
  context_.submit(lane_, batch.commands, after, point(batch.number));
  sent_.push_back(batch);
  return ++submitted_;
}

void Timeline::wait_for(uint64_t number) {
  check_not_lost();
  if (number <= ended_) return;
  for (const Stopwatch watch; spins_ && !has_ended(number) && watch.seconds() < kMostSpinSeconds;) continue;
  if (number > ended_) context_.check(await(context_.device(), point(number)), "computing");
  ended_ = std::max(ended_, number);
}

bool Timeline::has_ended(uint64_t number) {
  if (number <= ended_) return true;
  uint64_t reached = 0;
  context_.check(vkGetSemaphoreCounterValue(context_.device(), semaphore_, &reached), "computing");
  if (reached > submitted_) context_.check(VK_ERROR_DEVICE_LOST, "computing");  // As some drivers show a reset.
  ended_ = reached;
  return number <= ended_;
}

void Timeline::check_not_lost() {
  if (context_.is_lost()) context_.check(VK_ERROR_DEVICE_LOST, "computing");
}

}  // namespace coppice::vulkan
