#pragma once

#include <memory>

#include "backend/cuda/device.h"

namespace coppice::cuda {

// A point in a stream. It must be recorded before anything waits for it.
class Event {
 public:
  void record(cudaStream_t stream) {
    if (!event_) {
      cudaEvent_t made = nullptr;
      check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "making an event");
      event_.reset(made);
    }
    check(cudaEventRecord(event_.get(), stream), "recording an event");
  }
  void wait() const { check(cudaEventSynchronize(event_.get()), "running its kernels"); }
  void hold_back(cudaStream_t stream) const { check(cudaStreamWaitEvent(stream, event_.get()), "ordering its work"); }

 private:
  struct Destroy {
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };
  std::unique_ptr<CUevent_st, Destroy> event_;
};

}  // namespace coppice::cuda
