#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace coppice {

// How many threads can run at once and at full speed, and at least 1. On Linux that is the smaller of the affinity mask
// and any container quota; on macOS and Windows, the performance cores.
int available_cpus();

std::string processor_name();  // Such as "Apple M4 Pro".
std::string system_name();     // Such as "Linux 6.1.0 on x86_64".

// The bytes of memory that this process could use with the machine to itself: the smaller of its RAM and any
// limit of its container, job or app. Swap does not count.
uint64_t available_memory();

// The bytes that this process could take just now and leave the system, and its container, a margin. Negative while
// either is short.
int64_t spare_memory();

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace coppice
