#pragma once

#include "backend/gpu/gpu_backend.h"
#include "backend/vulkan/driver.h"
#include "backend/vulkan/launches.h"

namespace coppice {

// Runs on any GPU with a driver for Vulkan 1.2. docs/vulkan.md tells how.
class VulkanBackend final : public gpu::GpuBackend, public vulkan::Launcher {
 public:
  VulkanBackend(const DeviceInfo& device, std::shared_ptr<vulkan::Context> context, const vulkan::Traits& traits);
  static uint64_t scratch_bytes(const DeviceInfo& device, const Workload& workload);

  vulkan::Context& context() const override { return driver_.context(); }
  vulkan::Queue& queue() override { return queue_; }
  const vulkan::Traits& traits() const override { return traits_; }
  vulkan::Address scratch(vulkan::Scratch which, size_t bytes) override;

  std::string description() const override;
  bool is_lost() const override { return context().is_lost(); }
  Uploads* uploads() override { return traits_.unified ? nullptr : &driver_; }
  void begin_pass() override;
  void end_pass() override { queue_.open_with(0); }
  void run_aside(FunctionRef<void()> work) override;
  void join() override { queue_.join(); }

  void copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) override;
  void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
             DevicePtr<float> out) override {
    vulkan::embed(queue_, table, tokens, rows, scale, out);
  }
  void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) override {
    queue_.copy(vulkan::address_of(from), vulkan::address_of(to), count * sizeof(float));
  }
  void clear(DevicePtr<float> values, size_t count) override { copy({}, count, values); }
  void sum_rows(const RowSum& sum) override { vulkan::sum_rows(queue_, {&sum, 1}); }
  void map_rows(const RowMap& map) override { vulkan::map_rows(queue_, map); }
  void project(const Input& input, std::span<const Projection> projections) override {
    vulkan::project(*this, input, projections);
  }
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override {
    vulkan::project_gated(*this, input, gate, up, activation, out);
  }
  void route(const Routing& routing) override { vulkan::route(queue_, routing); }
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override;
  int apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) override;
  void rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                    DevicePtr<float> cos_sin) override {
    vulkan::rope_cos_sin(queue_, frequencies, pairs, places, rows, cos_sin);
  }
  void attend(const Attention& attention) override { vulkan::attend(*this, attention); }
  void compact_kv(const KvPages& cache, int base, std::span<const int> path) override;
  void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) override {
    queue_.copy(vulkan::address_of(from), vulkan::address_of(to), kv_page_bytes(shape));
  }
  void convolve(const Convolution& convolution) override { vulkan::convolve(queue_, convolution); }
  void delta_net(const DeltaNet& net) override { vulkan::delta_net(*this, net, nullptr); }
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override {
    vulkan::advance_delta_net(queue_, net, path);
  }

  void sum_rows_in_turn(std::span<const RowSum> sums) override { vulkan::sum_rows(queue_, sums); }
  void delta_block(const Convolution& convolution, const DeltaNet& net, const Projection* projection) override;
  void advance(std::span<const DeltaNet> nets, std::span<const HistoryStep> histories,
               std::span<const int> path) override;

 private:
  vulkan::Driver& driver_;
  vulkan::Queue& queue_;
  vulkan::Traits traits_;
  // The second is for asides.
  std::array<std::array<Buffer, static_cast<size_t>(vulkan::Scratch::kCount)>, 2> scratch_;
  // The page tables of the last level's compactions, if it has nothing else, and the queue's launches at that time.
  std::vector<vulkan::Address> compacted_;
  uint64_t compacted_at_ = 0;
};

}  // namespace coppice
