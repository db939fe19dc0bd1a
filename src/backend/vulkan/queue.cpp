#include "backend/vulkan/queue.h"

#include <utility>

#include "base/finally.h"
#include "base/types.h"

namespace coppice::vulkan {
namespace {

// Each is about a tenth of a second on the slowest GPU of its kind that is worth using.
constexpr double kMostCardWork = 1e11;
constexpr double kMostIntegratedWork = 1e10;

constexpr int kOpeningGrowth = 5;
constexpr int kMostUnsent = 4096;
constexpr size_t kMostCopyBytes = 256 << 20;
constexpr size_t kMostLevelCopies = 64;

void add_barrier(VkCommandBuffer commands, VkPipelineStageFlags later_stages, VkAccessFlags later_access) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT, later_access};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, later_stages, 0, 1, &barrier, 0, nullptr, 0,
                       nullptr);
}

}  // namespace

Queue::Queue(Context& context, bool is_card)
    : context_(context),
      timeline_(context, Context::Lane::kKernels, is_card && !context.adapter().is_software),
      most_work_(is_card ? kMostCardWork : kMostIntegratedWork) {}

bool Queue::Copy::clashes_with(const Copy& other) const {
  const auto overlap = [&](Address own, Address others) { return own < others + other.bytes && others < own + bytes; };
  return overlap(to, other.to) || overlap(to, other.from) || overlap(from, other.to);
}

void Queue::copy(Address from, Address to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kMostCopyBytes) {
    const Copy own{from == 0 ? 0 : from + done, to + done, std::min(kMostCopyBytes, bytes - done)};
    std::vector<Copy> level = std::move(level_copies_);
    if (level.size() == kMostLevelCopies ||
        std::ranges::any_of(level, [&](const Copy& other) { return own.clashes_with(other); })) {
      level.clear();
    }
    is_beside_ = !level.empty();
    const int words = static_cast<int>(ceil_div(own.bytes, sizeof(uint32_t)));
    launch({Shader::kCopy}, {std::min(ceil_div(words, 4 * kThreads), 4096)}, CopyArgs{own.from, own.to, words},
           8.0 * words);
    level.push_back(own);
    level_copies_ = std::move(level);
  }
}

void Queue::zero(Address block, size_t bytes) {
  if (!is_joined_) join();
  const bool was_aside = is_aside_;
  if (was_aside) set_aside(false);
  const Finally back([&] {
    if (was_aside) set_aside(true);
  });
  copy(0, block, bytes);
}

void Queue::set_aside(bool is_aside) {
  is_aside_ = is_aside;
  is_joined_ = is_joined_ && !is_aside;
  level_copies_.clear();
}

void Queue::join() {
  while (!aside_.empty()) begin_level();
  is_joined_ = !is_aside_;
  lone_shader_ = {};
  level_copies_.clear();
}

void Queue::add(Launch launch) {
  launch.is_beside = std::exchange(is_beside_, false);
  level_copies_.clear();
  launches_ += 1;
  if (is_aside_) return aside_.push_back(launch);
  if (!launch.is_beside || unsent_work_ >= most_work_ || !timeline_.is_recording()) begin_level();
  record(launch);
}

void Queue::begin_level() {
  if (unsent_work_ >= most_work_ || unsent_ >= (opening_ > 0 ? opening_ : kMostUnsent)) {
    opening_ = std::min(opening_ * kOpeningGrowth, kMostUnsent);
    submit();
  }
  add_barrier(timeline_.commands(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  barriers_ += 1;
  record_aside_level();
}

void Queue::record_aside_level() {
  for (bool is_first = true; !aside_.empty() && (is_first || aside_.front().is_beside); is_first = false) {
    record(aside_.front());
    aside_.pop_front();
  }
}

void Queue::record(const Launch& launch) {
  VkCommandBuffer commands = timeline_.commands();
  if (std::exchange(bound_, launch.pipeline) != launch.pipeline) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, launch.pipeline);
  }
  vkCmdPushConstants(commands, context_.pipelines().layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostArgumentBytes,
                     launch.arguments.data());
  vkCmdDispatch(commands, launch.grid.x, launch.grid.y, launch.grid.z);
  unsent_ += 1;
  unsent_work_ += launch.work;
}

void Queue::submit() {
  if (!timeline_.is_recording()) return;
  add_barrier(timeline_.commands(), VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  bound_ = VK_NULL_HANDLE;
  unsent_ = 0;
  unsent_work_ = 0;
  timeline_.submit(std::exchange(after_, {}));
}

void Queue::start_after(Context::Point point) {
  flush();
  after_ = point;
}

uint64_t Queue::flush() {
  join();
  submit();
  return timeline_.submitted();
}

void Queue::wait_for(uint64_t submission) {
  flush();  // The GPU goes on with later work while the host looks at this.
  context_.pipelines().save_now_and_then();
  timeline_.wait_for(submission);
}

}  // namespace coppice::vulkan
