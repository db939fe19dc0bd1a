#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace coppice {

// How many threads can run at once: the smaller of the affinity mask and any container quota, and at least 1.
int available_cpus();

// The tightest CPU quota on this process's control group and its parents, rounded down to at least 1.
// `root` is "/" outside tests.
std::optional<int> cpu_quota(const std::filesystem::path& root);

// The bytes of memory that this process could use with the machine to itself: the smaller of its RAM and any
// container limit. Swap does not count.
uint64_t available_memory();

// The tightest memory limit on this process's control group and its parents.
std::optional<uint64_t> memory_limit(const std::filesystem::path& root);

// The bytes that this process could take just now and leave the system, and its container, a margin. Negative while
// either is short.
int64_t spare_memory();
int64_t spare_memory_under(const std::filesystem::path& root);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace coppice
