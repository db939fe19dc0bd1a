#pragma once

#include <cstdint>
#include <functional>

namespace coppice {

// A thread whose stack is 8 MiB on every system. A std::thread gets 512 KiB on macOS, which is too little for work that
// recurses over a user's JSON, template or grammar. Only the pages that it touches take memory.
class Thread {
 public:
  static constexpr size_t kStackBytes = size_t{8} << 20;

  // `work` may not throw. Throws kOutOfMemory if the system has no thread to give.
  explicit Thread(std::function<void()> work);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();  // Waits for the work to end.

 private:
  uintptr_t handle_ = 0;
};

}  // namespace coppice
