#pragma once

#include "backend/host_backend.h"

namespace coppice {

// Says what each operation means, in plain loops on one thread with sums in double precision.
class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend() : HostBackend(1) {}

  std::string description() const override { return "reference (1 thread)"; }
  void project(const Input& input, std::span<const Projection> projections) override;
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, DevicePtr<float> out) override;
  void attend(const Attention& attention) override;

 private:
  static void store_row(const Attention& attention, int row);
  static void attend_head(const Attention& attention, int row, int head);
};

}  // namespace coppice
