#pragma once

#include "backend/gpu/memory.h"

namespace coppice::gpu {

// What every GPU's backend shares: its memory, and the traffic between that and the host. A subclass adds the kernels.
class GpuBackend : public Backend {
 public:
  static constexpr size_t kStagingBytes = 16 << 20;

  GpuBackend(const DeviceInfo& device, std::unique_ptr<Driver> driver);
  ~GpuBackend() override;

  std::byte* host_address(DevicePtr<std::byte> memory) const final { return driver_->host_address(memory.address); }
  void submit() final { driver_->submit(); }
  Fence fence() final { return driver_->fence(); }
  void wait_for(Fence fence) final { driver_->wait_for(fence); }
  void wait() final;

  Buffer allocate(size_t bytes) final;
  uint64_t bytes_in_use() const final { return memory_.bytes_in_use(); }
  void before_allocating(std::function<void(size_t)> make_room) final { make_room_ = std::move(make_room); }
  void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) final;
  void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) final;
  const std::byte* fetch_bytes(DevicePtr<const std::byte> from, size_t size) final;

 protected:
  static constexpr size_t kStagedPiece = 2 << 20;

  Driver& driver() const { return *driver_; }
  // Up to twice kStagedPiece of pinned memory, which lasts until the next wait.
  std::byte* stage(size_t bytes);
  // Growing discards the contents.
  std::byte* reserve(Buffer& scratch, size_t bytes);

 private:
  std::unique_ptr<Driver> driver_;
  std::shared_ptr<std::byte> staging_;
  size_t staged_ = 0;
  Memory memory_;
  std::function<void(size_t)> make_room_;
};

}  // namespace coppice::gpu
