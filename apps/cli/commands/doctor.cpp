#include <nlohmann/json.hpp>

#include "backend/checkup/verdict.h"
#include "backend/devices.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

Json device_report(const DeviceInfo& device, const Checkup& checkup, const Checkup& hosts) {
  Json checks = Json::array();
  for (const auto& [name, error, failure] : checkup.checks) {
    checks.push_back({{"name", name}, {"error", error}, {"failure", failure}});
  }
  const Verdict verdict = record_verdict(device, checkup, hosts);
  return {{"id", device.id},
          {"name", device.name},
          {"backend", device.make_backend(device)->description()},
          {"driver", device.driver},
          {"memory_bytes", device.memory_bytes},
          {"free_bytes", device.free_bytes},
          {"unified", device.unified},
          {"software", device.is_software},
          {"checks", checks},
          {"passed", verdict.failure.empty()},
          {"token_ms", 1000 * checkup.token_seconds},
          {"tree_ms", 1000 * checkup.tree_seconds},
          {"speed_over_cpu", verdict.speed_over_host}};
}

void print_device(const Json& device) {
  const auto text = [&](const char* key) { return device[key].get<std::string>(); };
  const auto print_row = [](std::string_view name, std::string_view value) {
    print(fmt::format("  {:<28}{}\n", name, value));
  };
  print(fmt::format("\n{}: {}\n", text("id"), text("name")));
  print_row("backend", text("backend"));
  if (!text("driver").empty()) print_row("driver", text("driver"));
  print_row("memory", fmt::format("{} free of {}, {}", format_size(device["free_bytes"]),
                                  format_size(device["memory_bytes"]), device["unified"] ? "in RAM" : "its own"));
  for (const Json& check : device["checks"]) {
    const auto failure = check["failure"].get<std::string>();
    print_row(
        check["name"].get<std::string>(),
        fmt::format("{} (error {:.1e})", failure.empty() ? "ok" : "FAILED: " + failure, check["error"].get<double>()));
  }
  if (device["software"]) print_row("speed", "not timed: it is software, which `auto` never takes");
  if (device["token_ms"] == 0) return;
  print_row("speed", fmt::format("{:.2f} ms for 1 row and {:.2f} for 8: {:.1f} times the CPU's",
                                 device["token_ms"].get<double>(), device["tree_ms"].get<double>(),
                                 device["speed_over_cpu"].get<double>()));
}

}  // namespace

void doctor_command(const Options& options) {
  const DeviceList list = list_devices(true);
  Json report = {{"version", COPPICE_VERSION}, {"system", system_name()}, {"devices", Json::array()}};
  std::vector<std::string> problems = missing_drivers();
  problems.insert(problems.end(), list.problems.begin(), list.problems.end());
  // It is printed as it goes, so that the report shows where a driver crashed.
  if (!options.json) print(fmt::format("Coppice {}, {}\n", COPPICE_VERSION, system_name()));
  for (const std::string& problem : options.json ? std::vector<std::string>() : problems) print(problem + "\n");
  report["problems"] = problems;

  Checkup hosts;
  std::string failed;
  for (const DeviceInfo& device : list.devices) {
    const Checkup checkup = examine(device);
    if (!device.is_gpu) hosts = checkup;
    if (!checkup.first_failure().empty()) failed = device.id;
    report["devices"].push_back(device_report(device, checkup, hosts));
    if (!options.json) print_device(report["devices"].back());
  }
  if (options.json) print_json(report);
  if (!failed.empty()) fail(ErrorKind::kUnsupported, "{} failed its checks", failed);
}

}  // namespace coppice::cli
