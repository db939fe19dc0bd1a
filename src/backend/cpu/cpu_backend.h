#pragma once

#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/read_ahead.h"
#include "backend/host_backend.h"

namespace coppice {

DeviceInfo cpu_device(const Kernels& kernels, int threads);

// Cuts each operation into items for the thread pool, and runs them with one instruction set's kernels.
class CpuBackend final : public HostBackend {
 public:
  CpuBackend(const Kernels& kernels, const DeviceInfo& device, bool one_stream = prefers_one_stream())
      : HostBackend(device), kernels_(kernels), one_stream_(one_stream), read_aheads_(device.threads) {}

  // The most that each kind of operation asks of the one scratch buffer.
  static uint64_t product_scratch_bytes(const Workload& workload);
  static uint64_t mixer_scratch_bytes(const DeviceInfo& device, const Workload& workload);

  std::string description() const override;
  void sum_rows(const RowSum& sum) override;
  void map_rows(const RowMap& map) override;
  void project(const Input& input, std::span<const Projection> projections) override;
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                     DevicePtr<float> out) override;
  void apply_experts(const ExpertPass& pass, std::span<const ExpertWeights> experts) override;
  void attend(const Attention& attention) override;
  void convolve(const Convolution& convolution) override;
  void delta_net(const DeltaNet& net) override;
  void advance_delta_net(const DeltaNet& net, std::span<const int> path) override;

 private:
  // Some of one expert's rows: `rows` of `pairs_` from `first` on.
  struct ExpertJob {
    const std::byte* weights;
    int first;
    int rows;
    int input_job;  // The first job with the same rows.
  };

  Product product_of(const MatrixLayout& layout, KernelMatrix matrix) const;
  // The matrices all take their input in the form that `first` does.
  void multiply(const Input& input, const Matrix& first, std::span<Product> products,
                std::span<const RowTarget> first_rows, std::span<const int> only_items = {});
  void run_expert_jobs(const ExpertPass& pass);
  void run_delta_steps(const DeltaNet& net);
  // Calls body(index) for each row, on as many threads as their values are worth. Each takes a run of neighbours.
  void for_each_row(int rows, int cols, FunctionRef<void(int)> body);
  std::byte* scratch(size_t bytes);

  const Kernels& kernels_;
  bool one_stream_;                     // As in Product.
  std::vector<ReadAhead> read_aheads_;  // By thread.
  uint64_t loops_ = 0;
  Buffer scratch_;
  std::vector<ExpertJob> jobs_;
  std::vector<int> pairs_;         // Indices of routes: those of the jobs,
  std::vector<int> expert_pairs_;  // and all of one expert's.
  std::vector<int> first_routes_;
  std::vector<int> next_routes_;
  std::vector<RowTarget> targets_;
  std::vector<int> wanted_items_;
  std::vector<DeltaStep> steps_;
};

}  // namespace coppice
