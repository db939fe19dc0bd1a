#pragma once

#include <atomic>
#include <memory>

#include "base/platform.h"

namespace coppice::sdk {

// This process's one T, made on first use. A child of fork() gets a new one, since the parent's may have been locked or
// half changed by a thread that the child does not have; for that reason this takes no lock itself. It is never
// destroyed, because other threads may go on while the program exits.
template <class T>
T& per_process() {
  struct Owned {
    int64_t process = platform::process_id();
    T value;
  };
  static constinit std::atomic<Owned*> current = nullptr;
  Owned* seen = current;
  if (seen != nullptr && seen->process == platform::process_id()) return seen->value;
  auto made = std::make_unique<Owned>();
  return current.compare_exchange_strong(seen, made.get()) ? made.release()->value : seen->value;
}

}  // namespace coppice::sdk
