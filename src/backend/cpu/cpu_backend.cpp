#include "backend/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/system.h"

namespace coppice {
namespace {

constexpr int kParallelValues = 4096;              // Below this, one thread goes through rows faster than several.
constexpr uint64_t kThreadStackBytes = 128 << 10;  // Of its stack and its heap, that a worker touches.

}  // namespace

DeviceInfo cpu_device(const Kernels& kernels, int threads) {
  DeviceInfo device = host_device(threads);
  device.id = device.kind = "cpu";
  device.name = processor_name();
  device.driver = kernels.name;
  device.exact_experts = kernels.exact_experts;
  device.scratch_bytes = [](const DeviceInfo& self, const Workload& workload) {
    const uint64_t bytes =
        std::max(CpuBackend::product_scratch_bytes(workload), CpuBackend::mixer_scratch_bytes(self, workload));
    return bytes + bytes / 8 + self.threads * kThreadStackBytes;
  };
  device.make_backend = [&kernels](const DeviceInfo& self) { return std::make_unique<CpuBackend>(kernels, self); };
  return device;
}

std::string CpuBackend::description() const {
  return fmt::format("cpu ({}, {} thread{})", kernels_.name, pool().threads(), pool().threads() == 1 ? "" : "s");
}

std::byte* CpuBackend::scratch(size_t bytes) {
  if (scratch_.size() < bytes) {
    scratch_ = {};
    scratch_ = allocate(bytes + bytes / 8);
  }
  return scratch_.as<std::byte>().address;
}

void CpuBackend::for_each_row(int rows, int cols, FunctionRef<void(int)> body) {
  const auto worth = int64_t{rows} * cols / kParallelValues;
  const int runs = static_cast<int>(std::clamp<int64_t>(worth, 1, std::min(rows, pool().threads())));
  pool().for_each(runs, [&](int run, int /*thread*/) {
    for (int row = rows * run / runs; row < rows * (run + 1) / runs; ++row) body(row);
  });
}

void CpuBackend::sum_rows(const RowSum& sum) {
  for_each_row(sum.input.rows, sum.width, [&](int row) { kernels_.sum_row(sum, row); });
}

void CpuBackend::map_rows(const RowMap& map) {
  for_each_row(map.rows, map.width, [&](int row) { kernels_.map_row(map, row); });
}

}  // namespace coppice
