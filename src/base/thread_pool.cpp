#include "base/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/platform.h"

namespace coppice {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMostSharesEach = 8;
// Taking items waits for all a core's stores, so they go in runs. Those shrink, so that the threads end together.
constexpr int kRunsInWhatIsLeft = 4;
constexpr int kSpinsBeforeYield = 2000;   // Tens of microseconds: longer than the gaps inside a pass.
constexpr int kSpinsBeforeSleep = 10000;  // Milliseconds: longer than the gaps between passes.

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) {
    std::this_thread::yield();
    return;
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // It stalls about as PAUSE does, whereas YIELD does nothing on a core with one thread.
#endif
}

int checked_thread_count(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::kInvalidArgument, "the thread count must be from 1 to {}, not {}", kMaxThreads, threads);
  }
  return threads;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(checked_thread_count(threads)) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::kOutOfMemory, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  state_ += kSerial;
  state_.notify_all();
  for (auto& worker : workers_) worker.join();
}

void ThreadPool::for_each(int count, Body body) {
  if (count <= 1 || workers_.empty()) {
    for (int item = 0; item < count; ++item) body(item, 0);
    return;
  }
  sharers_ = std::min(count, threads());
  takers_.store(sharers_, std::memory_order_relaxed);
  for (int thread = 0; thread < sharers_; ++thread) {
    shares_[thread].next.store(static_cast<int>(int64_t{count} * thread / sharers_), std::memory_order_relaxed);
    shares_[thread].end = static_cast<int>(int64_t{count} * (thread + 1) / sharers_);
  }
  body_ = &body;
  state_ += kSerial + kOpen;
  state_.notify_all();
  work(0);
  state_ -= kOpen;
  for (int spins = 0; (state_.load(std::memory_order_acquire) & kWorkerMask) != 0; spins += spins < kSpinsBeforeYield) {
    if (!shares_[0].warmer.step()) relax(spins);
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int thread) {
  platform::prefer_fast_cores();
  uint32_t finished = 0;  // The serial number of the last loop we were in.
  for (int spins = 0;; ++spins) {
    uint32_t state = state_.load(std::memory_order_acquire);
    if (stopping_.load(std::memory_order_relaxed)) return;
    if ((state & kOpen) != 0 && state / kSerial != finished) {
      if (thread < takers_.load(std::memory_order_relaxed)) {
        if (!state_.compare_exchange_weak(state, state + 1)) continue;
        work(thread);
        state_.fetch_sub(1, std::memory_order_release);
      }
      finished = state / kSerial;
      spins = 0;
    } else if (spins < kSpinsBeforeSleep) {
      if (!shares_[thread].warmer.step()) relax(spins);
    } else {
      state_.wait(state);
      spins = 0;
    }
  }
}

void ThreadPool::work(int thread) {
  try {
    // The caller looks at every share, so that none is left. If all did, that would cost threads squared.
    for (int offset = 0; offset < (thread == 0 ? sharers_ : std::min(sharers_, kMostSharesEach)); ++offset) {
      Share& share = shares_[(thread + offset) % sharers_];
      for (int left = 0; (left = share.end - share.next.load(std::memory_order_relaxed)) > 0;) {
        const int run = std::max(left / kRunsInWhatIsLeft, 1);
        const int first = share.next.fetch_add(run, std::memory_order_relaxed);
        for (int item = first; item < std::min(first + run, share.end); ++item) (*body_)(item, thread);
      }
    }
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
}

}  // namespace coppice
