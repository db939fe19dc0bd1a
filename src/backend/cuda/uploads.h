#pragma once

#include <array>
#include <mutex>
#include <span>

#include "backend/cuda/event.h"
#include "backend/cuda/queue.h"

namespace coppice::cuda {

// Copies from pinned memory on a stream of their own; Accelerator says what the calls mean.
class Uploads {
 public:
  Uploads();
  Uploads(const Uploads&) = delete;
  Uploads& operator=(const Uploads&) = delete;
  ~Uploads();

  uint64_t start(std::span<const std::byte> pinned, std::byte* to);
  void finish();
  void put_before(uint64_t ticket, Queue& queue);

 private:
  cudaStream_t stream_ = nullptr;
  std::mutex mutex_;
  // By ticket, in a ring. One that has been used again marks a later upload, which is safe to wait for instead.
  std::array<Event, 256> ends_;
  uint64_t started_ = 0;
  uint64_t followed_ = 0;
};

}  // namespace coppice::cuda
