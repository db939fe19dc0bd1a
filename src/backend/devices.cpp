#include "backend/devices.h"

#include <algorithm>
#include <array>

#include "backend/cpu/cores.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cuda/devices.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"

namespace coppice {
namespace {

constexpr std::string_view kReferenceDevice = "reference";

struct GpuKind {
  std::string_view name;
  bool (*has_driver)();  // False on a machine, or in a build, where nobody would expect it to be used.
  int (*count)();        // At least 1. These three throw kUnsupported, with the cause.
  DeviceInfo (*describe)(int index);
  DeviceInfo (*start)(int index);  // Also finds what is free, and that its kernels load.
};

constexpr std::array kGpuKinds = {GpuKind{"cuda", cuda::has_driver, cuda::device_count, cuda::describe, cuda::start}};

struct GpuChoice {
  const GpuKind* kind;
  std::optional<int> index;
};

// Takes a kind's name, or that with a colon and a number.
std::optional<GpuChoice> parse_gpu_choice(std::string_view choice) {
  const size_t colon = choice.find(':');
  const auto* kind = std::ranges::find(kGpuKinds, choice.substr(0, colon), &GpuKind::name);
  if (kind == kGpuKinds.end()) return std::nullopt;
  if (colon == std::string_view::npos) return GpuChoice{kind, std::nullopt};
  const std::string number(choice.substr(colon + 1));
  if (number.empty() || number.size() > 3 || number.find_first_not_of("0123456789") != std::string::npos)
    return std::nullopt;
  return GpuChoice{kind, std::stoi(number)};
}

DeviceInfo start_gpu(const GpuChoice& choice) {
  const int count = choice.kind->count();
  if (choice.index >= count) {
    fail(ErrorKind::kUnsupported, "there is no device {}:{}; `coppice devices` lists those that there are",
         choice.kind->name, *choice.index);
  }
  for (int index = choice.index.value_or(0);; ++index) {
    try {
      return choice.kind->start(index);
    } catch (const Error&) {
      if (choice.index || index + 1 == count) throw;
    }
  }
}

}  // namespace

std::string device_choices() {
  std::string choices = fmt::format("{}|{}|", kAnyDevice, kHostDevice);
  for (const GpuKind& kind : kGpuKinds) choices.append(kind.name).append("|");
  return choices + "ID";
}

void check_device_choice(std::string_view choice, std::string_view option) {
  if (choice == kAnyDevice || choice == kHostDevice || choice == kReferenceDevice || parse_gpu_choice(choice)) return;
  std::string names = fmt::format("{}, {}", kAnyDevice, kHostDevice);
  for (const GpuKind& kind : kGpuKinds) names.append(", ").append(kind.name);
  fail(ErrorKind::kInvalidArgument, "{} must be {} or an id from `coppice devices`, not \"{:.100}\"", option, names,
       choice);
}

DeviceList list_devices() {
  DeviceList list{{choose_devices(kHostDevice).host}, {}};
  const auto noting_problems = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      list.problems.emplace_back(error.what());
    }
  };
  for (const GpuKind& kind : kGpuKinds) {
    int count = 0;
    if (kind.has_driver()) noting_problems([&] { count = kind.count(); });
    for (int index = 0; index < count; ++index) noting_problems([&] { list.devices.push_back(kind.describe(index)); });
  }
  return list;
}

Devices choose_devices(std::string_view choice, int threads) {
  check_device_choice(choice, "the device");
  if (choice == kReferenceDevice) return {reference_device()};
  Devices devices{cpu_device(chosen_kernels(), threads == 0 ? default_threads() : threads)};
  if (const std::optional<GpuChoice> gpu = parse_gpu_choice(choice)) {
    devices.gpu = start_gpu(*gpu);
    devices.gpu_was_asked_for = true;
  }
  for (const GpuKind& kind : kGpuKinds) {
    if (choice != kAnyDevice || devices.gpu || !kind.has_driver()) continue;
    try {
      devices.gpu = start_gpu({&kind, std::nullopt});
      devices.problem.clear();
    } catch (const Error& error) {
      devices.problem = error.what();
    }
  }
  return devices;
}

std::unique_ptr<Backend> make_backend(std::string_view choice, int threads) {
  const Devices devices = choose_devices(choice, threads);
  const DeviceInfo& device = devices.gpu ? *devices.gpu : devices.host;
  return device.make_backend(device);
}

}  // namespace coppice
