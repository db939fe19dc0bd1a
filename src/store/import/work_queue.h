#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "store/meter.h"

namespace coppice {

// Runs tasks on the available cores while one thread produces them, with few enough waiting to bound their memory.
// A task's exception is thrown by the next submit or finish.
class WorkQueue {
 public:
  // `task_bytes` is the most that one running task holds. The meter beats while the producer waits.
  WorkQueue(uint64_t task_bytes, Meter& meter);
  // Runs what is still queued, so that a failed download keeps what it had received.
  ~WorkQueue();

  void submit(std::function<void()> task);
  void finish();

 private:
  void work();
  std::unique_lock<std::mutex> wait_until_fewer_than(size_t tasks);

  Meter& meter_;
  size_t max_workers_;
  std::mutex mutex_;
  std::condition_variable task_added_;
  std::condition_variable task_done_;
  std::deque<std::function<void()>> waiting_;
  size_t unfinished_ = 0;
  std::exception_ptr error_;
  bool closing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace coppice
