#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "backend/cuda/card.h"

namespace coppice::cuda {

// Records kernel launches, and sends them to the GPU in runs. A run whose shape keeps coming back becomes a CUDA graph,
// in which only the launches that differ from last time are changed. A run's shape is its kernels and their grids' x,
// so what grows with the context belongs in y.
class Queue {
 public:
  // If the card overlaps kernels, each must call await_earlier_kernels (kernel.cuh).
  explicit Queue(const Card& card);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  const Card& card() const { return card_; }
  void select_card() const;  // For the calling thread, whose calls to CUDA then go to it.

  template <class Args>
  void launch(void (*kernel)(Args), dim3 grid, dim3 threads, const std::type_identity_t<Args>& args,
              size_t shared_bytes = 0) {
    static_assert(std::is_trivially_copyable_v<Args> && alignof(Args) <= sizeof(uint64_t));
    record(reinterpret_cast<const void*>(kernel), grid, threads, shared_bytes, &args, sizeof(Args));
  }

  template <class Args>
  struct Unsent {
    Args* args = nullptr;
    dim3* grid = nullptr;
  };
  // The last launch, if it is of this kernel and has not been sent. Copies join it, since they come one by one.
  template <class Args>
  Unsent<Args> last_launch(void (*kernel)(Args)) {
    if (joins_ || run_.launches.empty()) return {};
    Launch& last = run_.launches.back();
    if (last.kernel != reinterpret_cast<const void*>(kernel) || last.is_aside != is_aside_) return {};
    return {reinterpret_cast<Args*>(&run_.words[last.first_word]), &last.grid};
  }

  // Keeps every later kernel from starting until the last launch has ended. On an H100 a plain dependency does not
  // ensure that, so the kernel must also tell await_earlier_kernels, and end with __threadfence.
  void fence() { run_.launches.back().fences = true; }

  // In a graph, launches that are set aside run beside those recorded after them, until a join.
  void set_aside(bool is_aside) { is_aside_ = is_aside; }
  bool is_aside() const { return is_aside_; }
  void join() { joins_ = true; }

  // Ends the current run at that many launches and the next few at ever more, so that the GPU has work while the rest
  // are recorded.
  void open_with(size_t launches) { longest_run_ = launches, is_opening_ = true; }
  void stop_opening() { longest_run_ = kLongestRun, is_opening_ = false; }
  size_t unsent() const { return run_.launches.size(); }
  // Sends what has been recorded. Whatever is then put on the stream follows it.
  cudaStream_t flush();
  void wait();

  struct Counts {
    uint64_t launched = 0;  // Kernels, one by one.
    uint64_t replayed = 0;  // Kernels, in graphs.
    uint64_t changed = 0;   // Those of them that had to be changed first.
    uint64_t waits = 0;
  };
  const Counts& counts() const { return counts_; }

 private:
  struct Launch {
    const void* kernel;
    dim3 grid;
    dim3 threads;
    unsigned shared_bytes;
    size_t first_word;
    size_t words;
    bool is_aside;
    bool joins;
    bool fences = false;

    int links() const { return (is_aside ? 1 : 0) + (joins ? 2 : 0) + (fences ? 4 : 0); }
  };
  struct Run {
    std::vector<Launch> launches;
    std::vector<uint64_t> words;  // The arguments.
  };
  class Graph;
  struct Known;

  void record(const void* kernel, dim3 grid, dim3 threads, size_t shared_bytes, const void* args, size_t size);
  void send();
  void launch_each();

  static constexpr size_t kLongestRun = 2048;

  Card card_;
  bool is_opening_ = false;
  bool is_aside_ = false;
  bool joins_ = false;
  size_t longest_run_ = kLongestRun;
  cudaStream_t stream_ = nullptr;
  Run run_;
  std::unique_ptr<Known> known_;
  Counts counts_;
};

}  // namespace coppice::cuda
