#include "backend/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>

namespace coppice {
namespace {

constexpr int kParallelValues = 4096;  // Below this, one thread goes through rows faster than several.

}  // namespace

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

}  // namespace coppice
