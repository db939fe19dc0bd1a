#pragma once

#include "backend/cpu/kernels.h"
#include "backend/host_backend.h"

namespace coppice {

// Cuts each operation into items for the thread pool, and runs them with one instruction set's kernels.
class CpuBackend final : public HostBackend {
 public:
  CpuBackend(const Kernels& kernels, int threads) : HostBackend(threads), kernels_(kernels) {}

  std::string description() const override;
  void project(const Input& input, std::span<const Projection> projections) override;
  void project_gated(const Input& input, const Matrix& gate, const Matrix& up, DevicePtr<float> out) override;
  void attend(const Attention& attention) override;

 private:
  // The matrices all take their input in the form that `layout` does.
  void multiply(const Input& input, const MatrixLayout& layout, std::span<Product> products);
  const void* prepare(const Input& input, const MatrixLayout& layout, int first_row, int rows);
  std::byte* scratch(size_t bytes);

  const Kernels& kernels_;
  Buffer scratch_;
};

}  // namespace coppice
