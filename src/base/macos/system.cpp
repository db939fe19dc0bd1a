#include "base/system.h"

#include <fmt/core.h>
#include <mach/mach.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/macos/sysctl.h"

namespace coppice {

// A pass would wait for its slowest thread, so efficiency cores are left out. Some chips have two faster kinds.
int available_cpus() {
  int cores = 0;
  for (int level = 0; level < read_sysctl<int>("hw.nperflevels"); ++level) {
    const auto name = read_sysctl<std::array<char, 64>>(fmt::format("hw.perflevel{}.name", level));
    const std::string_view kind = name.data();
    if (level > 0 && (kind.empty() || kind == "Efficiency")) break;
    cores += read_sysctl<int>(fmt::format("hw.perflevel{}.physicalcpu", level));
  }
  return cores > 0 ? cores : std::max(read_sysctl<int>("hw.physicalcpu"), 1);
}

std::string processor_name() { return read_sysctl<std::array<char, 128>>("machdep.cpu.brand_string").data(); }

uint64_t available_memory() { return read_sysctl<uint64_t>("hw.memsize"); }

// macOS compresses programs' memory well before its file cache is gone, so the page counts alone would seldom show a
// shortage. A warning of pressure, which can last all day on a small Mac, only widens the margin.
int64_t spare_memory() {
  constexpr int kWarning = 2;
  constexpr int kCritical = 4;
  const int pressure = read_sysctl<int>("kern.memorystatus_vm_pressure_level");
  const int64_t margin = int64_t{pressure == kWarning ? 1024 : 256} << 20;
  if (pressure >= kCritical) return -margin;

  static const host_t host = ::mach_host_self();  // Each call would take another reference to it.
  const auto installed = static_cast<int64_t>(available_memory());
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) != KERN_SUCCESS) {
    return installed / 4 * 3;
  }
  // Speculative pages are counted both as free and as files'.
  const int64_t unneeded =
      int64_t{pages.free_count} - pages.speculative_count + pages.external_page_count + pages.purgeable_count;
  return std::min(unneeded * static_cast<int64_t>(vm_kernel_page_size), installed) - margin;
}

}  // namespace coppice
