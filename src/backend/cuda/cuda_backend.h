#pragma once

#include <algorithm>
#include <array>

#include "backend/cuda/driver.h"
#include "backend/cuda/launches.h"
#include "backend/gpu/gpu_backend.h"

namespace coppice {

// Runs on an NVIDIA GPU. Operations are only recorded until a result is asked for; docs/gpu.md tells the rest.
class CudaBackend final : public gpu::GpuBackend, public DeviceSampler, public cuda::Context {
 public:
  CudaBackend(const DeviceInfo& device, const cuda::Card& card);
  static uint64_t scratch_bytes(const DeviceInfo& device, const Workload& workload);

  cuda::Queue& queue() override { return queue_; }
  const cuda::Card& card() const override { return queue_.card(); }
  void await_uploads() override { cuda_driver_.await_uploads(); }
  std::byte* scratch(cuda::Scratch which, size_t bytes) override;

  DeviceSampler* sampler() override { return this; }
  std::span<const Drawn> draw(const Draws& draws) override;
  std::span<const Selected> select_best(const SplitRows& rows, int count) override;
  std::span<const float> gather(DevicePtr<const float> values, std::span<const int32_t> places) override;

  Uploads* uploads() override { return &cuda_driver_; }
  void begin_pass() override;
  void end_pass() override { queue_.stop_opening(); }
  void run_aside(FunctionRef<void()> work) override;
  void join() override { queue_.join(); }

  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override;
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override;
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override {
    cuda::copy_bytes(queue_, from.address, count * sizeof(float), to.address);
  }
  void clear(DevicePtr<float> values, size_t count) override { cuda::clear_words(queue_, values.address, count); }
  void sum_rows(const RowSum& sum) override { cuda::sum_rows(queue_, {&sum, 1}); }
  void map_rows(const RowMap& map) override { cuda::map_rows(queue_, map); }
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
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) override {
    cuda::rope_cos_sin(queue_, frequencies.address, pairs, places.address, rows, cos_sin.address);
  }
  void attend(const Attention& attention) override { cuda::attend(*this, attention); }
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override;
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override {
    cuda::copy_bytes(queue_, from.address, kv_page_bytes(shape), to.address);
  }
  void convolve(const Convolution& convolution) override { cuda::convolve(queue_, convolution); }
  void delta_net(const DeltaNet& net) override { cuda::delta_block(*this, nullptr, net, nullptr); }
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override { advance({&net, 1}, {}, path); }

  void sum_rows_in_turn(std::span<const RowSum> sums) override { cuda::sum_rows(queue_, sums); }
  void delta_block(const Convolution& convolution, const DeltaNet& net, const Projection* projection) override {
    cuda::delta_block(*this, &convolution, net, projection);
  }
  void advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
               std::span<const int> path) override;

 private:
  cuda::Driver& cuda_driver_;
  cuda::Queue& queue_;
  std::array<std::array<Buffer, static_cast<size_t>(cuda::Scratch::kCount)>, 2> scratch_;  // The second is for asides.
  std::vector<const std::byte*> expert_table_;
  std::vector<Drawn> drawn_;
  std::vector<float> gathered_;
};

}  // namespace coppice
