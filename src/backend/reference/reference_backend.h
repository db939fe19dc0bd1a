#pragma once

#include "backend/host_backend.h"

namespace coppice {

DeviceInfo reference_device();

// Says what each operation means, in plain loops on one thread with sums in double precision.
class ReferenceBackend : public HostBackend {
 public:
  explicit ReferenceBackend(const DeviceInfo& device = reference_device()) : HostBackend(device) {}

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
};

}  // namespace coppice
