// gpu_limits prints, as JSON, how many bytes a second the GPU's memory and its link to the host can move.

#include <fmt/core.h>

#include <algorithm>

#include "backend/cuda/status.h"
#include "backend/devices.h"
#include "base/system.h"

namespace coppice {
namespace {

constexpr size_t kBytes = size_t{1} << 30;

double best_copy_rate(std::byte* to, const std::byte* from) {
  double best = 0;
  for (int round = 0; round < 7; ++round) {
    cuda::check(cudaDeviceSynchronize(), "copying");
    const Stopwatch watch;
    cuda::check(cudaMemcpy(to, from, kBytes, cudaMemcpyDefault), "copying");
    cuda::check(cudaDeviceSynchronize(), "copying");
    best = std::max(best, kBytes / watch.seconds());
  }
  return best;
}

void print_limits() {
  const auto gpu = make_backend("cuda");
  const auto host = make_backend(kHostDevice, 1);
  const Buffer buffer = gpu->allocate(2 * kBytes);
  gpu->wait();
  std::byte* memory = buffer.as<std::byte>().address;
  const Buffer pages = host->allocate(kBytes);
  const auto pin = gpu->uploads()->pin({pages.as<std::byte>().address, kBytes});
  // A copy within the memory both reads and writes it.
  fmt::print("{{\"memory\": {:.0f}, \"link\": {:.0f}}}\n", 2 * best_copy_rate(memory, memory + kBytes),
             best_copy_rate(memory, pages.as<std::byte>().address));
}

}  // namespace
}  // namespace coppice

int main() {
  try {
    coppice::print_limits();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
