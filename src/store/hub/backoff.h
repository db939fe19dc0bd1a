#pragma once

#include <chrono>
#include <string>

namespace coppice {

// A failed request that is worth another try.
struct Setback {
  enum class Cause { kNetwork, kHost, kRateLimit };

  Cause cause;
  std::string reason;
  std::chrono::seconds asked_wait{0};  // What the host asked for, if it did.
};

// Spaces the retries of one download, and ends them once it has made no progress for too long.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  // Sets the time of the next try. Throws kNetwork, naming the file and the reason, if `patience` has run out, or the
  // host asks for a wait that is longer than what is left of it.
  void note_failure(const std::string& origin, const Setback& setback, std::chrono::seconds patience,
                    Clock::time_point now = Clock::now());
  void note_progress();
  bool ready(Clock::time_point now = Clock::now()) const { return now >= retry_at_; }
  // What the download is waiting for, in words. Empty while it makes progress.
  const std::string& waiting() const { return waiting_; }

 private:
  int failures_ = 0;
  Clock::time_point first_failure_at_;
  Clock::time_point retry_at_;
  std::string waiting_;
};

}  // namespace coppice
