#pragma once

#include <cstdint>
#include <string>

namespace coppice {

struct GpuInfo {
  std::string name;
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// The GPU that make_backend("cuda") would use. Otherwise throws kUnsupported, saying which it is of a build without
// CUDA, no driver, an old driver, no GPU or an unsupported card. Only the first call that finds one is slow.
GpuInfo find_gpu();
// False on a machine, or in a build, where nobody would expect a GPU to be used.
bool has_gpu_driver();

}  // namespace coppice
