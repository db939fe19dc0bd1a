#include "base/system.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/linux/limits.h"

namespace coppice {

int available_cpus() {
  cpu_set_t mask;
  const int allowed = ::sched_getaffinity(0, sizeof mask, &mask) == 0
                          ? CPU_COUNT(&mask)
                          : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(allowed, cpu_quota("/").value_or(allowed));
}

// Arm's kernels give no name.
std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "processor";
}

uint64_t available_memory() {
  const uint64_t installed = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  return std::min(installed, memory_limit("/").value_or(installed));
}

int64_t spare_memory() { return spare_memory_under("/"); }

}  // namespace coppice
