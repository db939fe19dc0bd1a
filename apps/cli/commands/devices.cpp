#include "backend/devices.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace coppice::cli {

void devices_command(const Options& options) {
  const DeviceList list = list_devices();
  for (const std::string& problem : list.problems) note(problem);
  if (options.json) {
    Json all = Json::array();
    for (const DeviceInfo& device : list.devices) {
      all.push_back({{"id", device.id},
                     {"kind", device.kind},
                     {"name", device.name},
                     {"memory_bytes", device.memory_bytes},
                     {"unified", device.unified}});
    }
    return print_json(all);
  }
  const auto print_row = [](const auto&... cells) { print(fmt::format("{:<10}  {:>10}  {:<6}  {}\n", cells...)); };
  print_row("ID", "MEMORY", "POOL", "NAME");
  for (const DeviceInfo& device : list.devices) {
    print_row(device.id, format_size(device.memory_bytes), device.unified ? "RAM" : "own", device.name);
  }
}

}  // namespace coppice::cli
