#include "store/import/work_queue.h"

#include <algorithm>

namespace coppice {
namespace {

constexpr uint64_t kRunningTaskBytes = uint64_t{128} << 20;
constexpr size_t kTasksPerWorker = 2;
constexpr std::chrono::milliseconds kQueuePatience{50};

}  // namespace

WorkQueue::WorkQueue(uint64_t task_bytes, Meter& meter)
    : meter_(meter),
      max_workers_(std::clamp<uint64_t>(kRunningTaskBytes / std::max<uint64_t>(task_bytes, 1), 1, available_cpus())) {}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  task_added_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void WorkQueue::submit(std::function<void()> task) {
  const std::unique_lock lock = wait_until_fewer_than(max_workers_ * kTasksPerWorker);
  if (workers_.size() < max_workers_) workers_.emplace_back([this] { work(); });
  waiting_.push_back(std::move(task));
  ++unfinished_;
  task_added_.notify_one();
}

void WorkQueue::finish() { wait_until_fewer_than(1); }

std::unique_lock<std::mutex> WorkQueue::wait_until_fewer_than(size_t tasks) {
  for (;; meter_.beat()) {
    std::unique_lock lock(mutex_);
    if (!task_done_.wait_for(lock, kQueuePatience, [&] { return error_ || unfinished_ < tasks; })) continue;
    if (error_) std::rethrow_exception(error_);
    return lock;
  }
}

void WorkQueue::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    task_added_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::function<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exception_ptr error;
    try {
      task();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error_) error_ = std::move(error);
    --unfinished_;
    task_done_.notify_one();
  }
}

}  // namespace coppice
