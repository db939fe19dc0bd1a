#include "server/http/memory_queue.h"

#include <algorithm>
#include <utility>

namespace coppice::server {

uint64_t MemoryQueue::held() const {
  const std::lock_guard lock(mutex_);
  return capacity_ - free_;
}

uint64_t MemoryQueue::most_held() const {
  const std::lock_guard lock(mutex_);
  return most_held_;
}

int MemoryQueue::waiting() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(std::ranges::count_if(claims_, [](const Claim* claim) { return claim->wanted_ > 0; }));
}

void MemoryQueue::hold(Claim& claim, uint64_t bytes) {
  free_ += claim.held_ - bytes;
  if (claim.term_ == Term::kBrief) held_briefly_ += bytes - claim.held_;
  claim.held_ = bytes;
  most_held_ = std::max(most_held_, capacity_ - free_);
}

bool MemoryQueue::may_pass(const Claim& claim, const Claim* first_waiting) const {
  return first_waiting == nullptr || (claim.term_ == Term::kBrief && first_waiting->wanted_ > free_ + held_briefly_);
}

void MemoryQueue::grant() {
  const Claim* first_waiting = nullptr;
  for (Claim* claim : claims_) {
    if (claim->wanted_ == 0) continue;
    if (claim->wanted_ <= free_ && may_pass(*claim, first_waiting)) {
      hold(*claim, std::exchange(claim->wanted_, 0));
      claim->on_granted_();
    } else if (first_waiting == nullptr) {
      first_waiting = claim;
    }
  }
}

MemoryQueue::Claim::Claim(MemoryQueue& queue, Term term) : queue_(queue), term_(term) {
  const std::lock_guard lock(queue_.mutex_);
  place_ = queue_.claims_.insert(queue_.claims_.end(), this);
}

MemoryQueue::Claim::~Claim() {
  const std::lock_guard lock(queue_.mutex_);
  queue_.hold(*this, 0);
  queue_.claims_.erase(place_);
  queue_.grant();
}

bool MemoryQueue::Claim::try_resize(uint64_t bytes) {
  {
    const std::lock_guard lock(queue_.mutex_);
    const auto earlier = std::find_if(queue_.claims_.begin(), place_, [](Claim* claim) { return claim->wanted_ > 0; });
    if (bytes > held_ && !queue_.may_pass(*this, earlier == place_ ? nullptr : *earlier)) return false;
  }
  return try_resize_first(bytes);
}

bool MemoryQueue::Claim::try_resize_first(uint64_t bytes) {
  const std::lock_guard lock(queue_.mutex_);
  if (bytes > held_ + queue_.free_) return false;
  queue_.hold(*this, bytes);
  queue_.grant();
  return true;
}

void MemoryQueue::Claim::ask(uint64_t bytes, std::function<void()> on_granted) {
  const std::lock_guard lock(queue_.mutex_);
  queue_.hold(*this, 0);
  wanted_ = std::max<uint64_t>(bytes, 1);
  on_granted_ = std::move(on_granted);
  queue_.grant();
}

bool MemoryQueue::Claim::wait_for(uint64_t bytes, const std::function<bool()>& cancelled) {
  constexpr std::chrono::milliseconds kPoll(50);
  ask(bytes, [this] { queue_.granted_.notify_all(); });
  std::unique_lock lock(queue_.mutex_);
  while (!queue_.granted_.wait_for(lock, kPoll, [&] { return wanted_ == 0; })) {
    if (cancelled()) return false;
  }
  return true;
}

}  // namespace coppice::server
