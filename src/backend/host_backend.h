#pragma once

#include "backend/backend.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace coppice {

// All of a host device but its names and its backend.
DeviceInfo host_device(int threads);

// What every backend in ordinary memory shares: all but the arithmetic that is worth tuning.
class HostBackend : public Backend {
 public:
  explicit HostBackend(const DeviceInfo& device) : Backend(device), pool_(device.threads) {}

  Buffer allocate(size_t bytes) final;
  uint64_t bytes_in_use() const final { return allocator_.bytes_in_use(); }
  void before_allocating(std::function<void(size_t)> make_room) final { make_room_ = std::move(make_room); }
  void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) final;
  void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) final;
  const std::byte* fetch_bytes(DevicePtr<const std::byte> from, size_t /*size*/) final { return from.address; }
  void on_threads(int count, ThreadPool::Body work) final { pool_.for_each(count, work); }
  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) final;
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale, DevicePtr<float> out) final;
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) final;
  void clear(DevicePtr<float> values, size_t count) final;
  void route(const Routing& routing) final;
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) final;
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) final;
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) final;
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) final;

 protected:
  ThreadPool& pool() { return pool_; }
  const ThreadPool& pool() const { return pool_; }

 private:
  Allocator allocator_;
  std::function<void(size_t)> make_room_;
  ThreadPool pool_;
  std::vector<ExpertWeights> used_experts_;
};

}  // namespace coppice
