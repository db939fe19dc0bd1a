#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

namespace coppice::server {

// Lends out a fixed number of bytes, in the order in which the claims on them were made. A claim holds nothing while it
// waits, so claims cannot deadlock. Threads may share it, and it must outlive its claims.
class MemoryQueue {
 public:
  // A brief claim may pass one that is waiting for lasting claims to end, since that costs the other no time.
  enum class Term { kBrief, kLasting };

  class Claim {
   public:
    // Takes the last place in the queue, and holds nothing yet.
    Claim(MemoryQueue& queue, Term term);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    // Makes it hold that many bytes, unless that would mean waiting. Shrinking always succeeds.
    bool try_resize(uint64_t bytes);
    // The same, but ahead of any that wait.
    bool try_resize_first(uint64_t bytes);
    // Gives back what it holds, and asks for at most the queue's capacity. `on_granted` is called once it has that, on
    // any thread and perhaps at once, and may not use the queue.
    void ask(uint64_t bytes, std::function<void()> on_granted);
    // Asks and waits. False if `cancelled` became true first.
    bool wait_for(uint64_t bytes, const std::function<bool()>& cancelled);

   private:
    friend class MemoryQueue;

    MemoryQueue& queue_;
    Term term_;
    std::list<Claim*>::iterator place_;
    uint64_t held_ = 0;
    uint64_t wanted_ = 0;  // Not 0 while it waits.
    std::function<void()> on_granted_;
  };

  explicit MemoryQueue(uint64_t capacity) : capacity_(capacity), free_(capacity) {}

  uint64_t capacity() const { return capacity_; }
  uint64_t held() const;
  uint64_t most_held() const;  // At any time so far.
  int waiting() const;

 private:
  void hold(Claim& claim, uint64_t bytes);
  bool may_pass(const Claim& claim, const Claim* first_waiting) const;
  void grant();

  const uint64_t capacity_;
  mutable std::mutex mutex_;  // Guards what follows, and the claims.
  std::condition_variable granted_;
  std::list<Claim*> claims_;  // Oldest first.
  uint64_t free_;
  uint64_t held_briefly_ = 0;
  uint64_t most_held_ = 0;
};

}  // namespace coppice::server
