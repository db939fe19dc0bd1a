#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace coppice {

struct StoreProgress {
  std::string_view name;       // The model being installed or verified.
  uint64_t done_bytes = 0;     // Of the source's weights, including resumed_bytes.
  uint64_t resumed_bytes = 0;  // What an earlier attempt left; no part of this one's speed.
  uint64_t total_bytes = 0;    // 0 until it is known.
  bool calibrating = false;    // The bytes then only measure the share that is done.
  std::string_view waiting{};  // While nothing can be done, a phrase such as "waiting for the network (...)".
  std::string_view notice{};   // A sentence for the user to keep in sight. It is given once.
};

// Called on the caller's own thread, about ten times a second. Returning false cancels: the call then throws
// kCancelled, and a pull keeps what it has for the next attempt.
using ProgressCallback = std::function<bool(const StoreProgress&)>;

}  // namespace coppice
