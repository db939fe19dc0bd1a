#pragma once

#include <algorithm>
#include <array>

#include "backend/backend.h"
#include "backend/cuda/device.h"
#include "backend/cuda/event.h"
#include "backend/cuda/launches.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/uploads.h"

namespace coppice {

// Runs on an NVIDIA GPU. Operations are only recorded until a view asks for a result; docs/gpu.md tells the rest.
class CudaBackend : public Backend, public Accelerator, public cuda::Context {
 public:
  explicit CudaBackend(cuda::Device device = cuda::open_device());

  cuda::Queue& queue() override { return queue_; }
  int multiprocessors() const override { return device_.multiprocessors; }
  int shared_bytes() const override { return device_.shared_bytes; }
  bool has_warpgroups() const override { return device_.has_warpgroups; }
  void await_uploads() override { uploads_.put_before(followed_upload_, queue_); }
  std::byte* scratch(cuda::Scratch which, size_t bytes) override;

  Accelerator* accelerator() override { return this; }
  void flush() override { queue_.flush(); }
  void wait() override;
  std::span<const Drawn> draw(const Draws& draws) override;
  std::span<const Selected> select_best(const SplitRows& rows, int count) override;
  std::span<const float> gather(DevicePtr<const float> values, std::span<const int32_t> places) override;
  std::shared_ptr<std::byte> pin(size_t bytes) override { return cuda::allocate_pinned(bytes); }
  uint64_t start_upload(std::span<const std::byte> pinned, DevicePtr<std::byte> to) override {
    return uploads_.start(pinned, to.address);
  }
  void finish_uploads() override { uploads_.finish(); }
  void follow_upload(uint64_t ticket) override { followed_upload_ = std::max(followed_upload_, ticket); }

  std::string description() const override { return "cuda (" + device_.info.name + ")"; }
  int chunk_rows() const override;
  Buffer allocate(size_t bytes) override;
  uint64_t bytes_in_use() const override { return memory_.bytes_in_use(); }
  void before_allocating(std::function<void(size_t)> make_room) override { make_room_ = std::move(make_room); }
  size_t kv_page_bytes(const KvShape& shape) const override { return cuda::kv_page_bytes(shape); }
  size_t delta_state_bytes(const DeltaNetShape& shape) const override { return cuda::delta_state_bytes(shape); }
  void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) override;
  void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) override;
  const std::byte* view_bytes(DevicePtr<const std::byte> from, size_t size) override;
  void expect_view(DevicePtr<const std::byte> from, size_t size) override;

  void run_aside(FunctionRef<void()> work) override;
  void join() override { queue_.join(); }

  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override;
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override;
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override {
    cuda::copy_bytes(queue_, from.address, count * sizeof(float), to.address);
  }
  void clear(DevicePtr<float> values, size_t count) override { cuda::clear_words(queue_, values.address, count); }
  void sum_rows(const RowSum& sum) override { cuda::sum_rows(queue_, sum); }
  void project(const Input& input, std::span<const Projection> projections) override {
    cuda::project(*this, input, projections);
  }
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override {
    cuda::project_gated(*this, input, gate, up, activation, out.address);
  }
  void route(const Routing& routing) override { cuda::route(queue_, routing); }
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override;
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) override;
  void rope_turns(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                  DevicePtr<float> turns) override {
    cuda::rope_turns(queue_, frequencies.address, pairs, places.address, rows, turns.address);
  }
  void attend(const Attention& attention) override { cuda::attend(*this, attention); }
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override;
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override {
    cuda::copy_bytes(queue_, from.address, kv_page_bytes(shape), to.address);
  }
  void convolve(const Convolution& convolution) override { cuda::convolve(queue_, convolution); }
  void delta_net(const DeltaNet& net) override { cuda::delta_net(queue_, net); }
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override;

 private:
  struct ExpectedView {
    const std::byte* from = nullptr;
    size_t size = 0;
    const std::byte* mirror = nullptr;
    cuda::Event copied;
  };

  std::byte* stage(size_t bytes);  // Pinned memory that lasts until the next wait.
  const std::byte* copy_to_mirror(DevicePtr<const std::byte> from, size_t size);

  cuda::Device device_;
  cuda::Pinned staging_;
  size_t staged_ = 0;
  cuda::Queue queue_;
  cuda::Memory memory_;
  cuda::Uploads uploads_;
  uint64_t followed_upload_ = 0;
  std::array<ExpectedView, 2> expected_;  // The latest first.
  std::function<void(size_t)> make_room_;
  std::array<std::array<Buffer, static_cast<size_t>(cuda::Scratch::kCount)>, 2> scratch_;  // The second is for asides.
  std::vector<const std::byte*> expert_table_;
  std::vector<Drawn> drawn_;
  std::vector<float> gathered_;
};

}  // namespace coppice
