#pragma once

#include <optional>
#include <string>

#include "base/system.h"
#include "store/progress.h"

namespace coppice {

// Counts a job's bytes and passes them to the user's callback at a steady rate. For the caller's thread only.
class Meter {
 public:
  Meter(std::string name, ProgressCallback callback) : name_(std::move(name)), callback_(std::move(callback)) {}

  void start(uint64_t total_bytes, uint64_t resumed_bytes);
  void reach(uint64_t done_bytes);
  // Reports if it is time to, and throws kCancelled if the callback asks.
  void beat(std::string_view waiting = {});
  // Reports the job as done. It is too late to cancel.
  void announce(std::string_view notice);
  void finish();

  uint64_t resumed_bytes() const { return progress_.resumed_bytes; }

 private:
  bool report(std::string_view waiting, std::string_view notice = {});

  std::string name_;
  ProgressCallback callback_;
  StoreProgress progress_;
  std::optional<Stopwatch> since_report_;
};

}  // namespace coppice
