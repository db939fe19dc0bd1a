#pragma once

#include <array>
#include <cstdint>

#include "backend/cuda/status.h"

namespace coppice::cuda {

// Numbered points in one stream, from 1 up. Their events lie in a ring: one that has been used again marks a later
// point, which is safe to wait for instead.
class Events {
 public:
  Events() = default;
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events() {
    for (cudaEvent_t event : events_) {
      if (event != nullptr) cudaEventDestroy(event);
    }
  }

  uint64_t record(cudaStream_t stream) {
    cudaEvent_t& event = events_.at((count_ + 1) % events_.size());
    if (event == nullptr) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
    check(cudaEventRecord(event, stream), "recording an event");
    return ++count_;
  }
  void wait_for(uint64_t point) const { check(cudaEventSynchronize(at(point)), "running its kernels"); }
  void hold_back(cudaStream_t stream, uint64_t point) const {
    check(cudaStreamWaitEvent(stream, at(point)), "ordering its work");
  }

 private:
  cudaEvent_t at(uint64_t point) const { return events_.at(point % events_.size()); }

  std::array<cudaEvent_t, 256> events_{};
  uint64_t count_ = 0;
};

}  // namespace coppice::cuda
