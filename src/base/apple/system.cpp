#include "base/system.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/apple/sysctl.h"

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

}  // namespace coppice
