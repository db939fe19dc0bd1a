#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cache_warmer.h"
#include "base/function_ref.h"

namespace coppice {

// Runs loops that last microseconds. Workers spin between loops and sleep once none has come for a while.
class ThreadPool {
 public:
  using Body = FunctionRef<void(int item, int thread)>;

  explicit ThreadPool(int threads);  // The caller is one of them.
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls `body` once for each item below `count`, and rethrows the first exception. A thread takes its own share of
  // the items in order, so that it reads memory as one stream, and then helps with its neighbours'. A thread that
  // is not running when the loop starts is not waited for.
  void for_each(int count, Body body);

  // For a body, with its own `thread`: what to fetch when that next waits.
  void warm_when_idle(int thread, const CacheWarmer& memory) { shares_[thread].warmer = memory; }

 private:
  struct alignas(128) Share {
    std::atomic<int> next = 0;
    int end = 0;
    alignas(128) CacheWarmer warmer;  // Only its own thread touches it.
  };

  void serve(int thread);
  void work(int thread);
  void stop();

  // The loop's serial number, whether workers may still join it, and how many are in it.
  static constexpr uint32_t kWorkerMask = 0xFFF;
  static constexpr uint32_t kOpen = 0x1000;
  static constexpr uint32_t kSerial = 0x2000;
  alignas(128) std::atomic<uint32_t> state_ = 0;
  std::atomic<int> takers_ = 0;  // The first threads, which have shares of this loop. The others leave it alone.
  std::atomic<bool> stopping_ = false;
  // Apart from the state, which each worker writes as it joins and leaves.
  alignas(128) const Body* body_ = nullptr;
  int sharers_ = 0;  // As takers_.
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace coppice
