#include "backend/cuda/uploads.h"

#include "backend/cuda/device.h"

namespace coppice::cuda {

Uploads::Uploads() { check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "starting"); }

Uploads::~Uploads() {
  cudaStreamSynchronize(stream_);
  cudaStreamDestroy(stream_);
}

uint64_t Uploads::start(std::span<const std::byte> pinned, std::byte* to) {
  const std::lock_guard lock(mutex_);
  check(cudaMemcpyAsync(to, pinned.data(), pinned.size(), cudaMemcpyHostToDevice, stream_), "taking experts");
  ends_.at(++started_ % ends_.size()).record(stream_);
  return started_;
}

void Uploads::finish() { check(cudaStreamSynchronize(stream_), "taking experts"); }

void Uploads::put_before(uint64_t ticket, Queue& queue) {
  if (ticket <= followed_) return;
  cudaStream_t kernels = queue.flush();
  const std::lock_guard lock(mutex_);
  ends_.at(ticket % ends_.size()).hold_back(kernels);
  followed_ = ticket;
}

}  // namespace coppice::cuda
