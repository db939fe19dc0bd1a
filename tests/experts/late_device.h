#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "backend/reference/reference_backend.h"

namespace coppice {

// Stands for a GPU whose uploads happen as late as they may.
class LateDevice final : public ReferenceBackend, public Uploads {
 public:
  LateDevice() : ReferenceBackend(as_gpu(reference_device())) {}

  Uploads* uploads() override { return this; }

  std::shared_ptr<std::byte> pin(size_t bytes) override {
    const auto memory = std::make_shared<std::vector<std::byte>>(bytes);
    return {memory, memory->data()};
  }

  uint64_t start(std::span<const std::byte> pinned, DevicePtr<std::byte> to) override {
    const std::lock_guard lock(mutex_);
    sizes.insert(pinned.size());
    pending_.emplace_back(pinned, to.address);
    return done_ + pending_.size();
  }

  void finish() override {
    std::this_thread::sleep_for(finish_time);
    follow(UINT64_MAX);
  }

  void follow(uint64_t ticket) override {
    const std::lock_guard lock(mutex_);
    for (; done_ < ticket && !pending_.empty(); ++done_, pending_.pop_front()) {
      std::ranges::copy(pending_.front().first, pending_.front().second);
    }
  }

  std::chrono::microseconds finish_time{};  // From which the cache judges the speed of the link.
  std::set<size_t> sizes;                   // Of the uploads.

 private:
  static DeviceInfo as_gpu(DeviceInfo device) {
    device.is_gpu = true;
    device.unified = false;
    return device;
  }

  std::mutex mutex_;
  std::deque<std::pair<std::span<const std::byte>, std::byte*>> pending_;
  uint64_t done_ = 0;
};

}  // namespace coppice
