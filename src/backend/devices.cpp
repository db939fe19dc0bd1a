#include "backend/devices.h"

#include <algorithm>
#include <array>

#include "backend/checkup/verdict.h"
#include "backend/cpu/cores.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cuda/devices.h"
#include "backend/reference/reference_backend.h"
#include "backend/vulkan/devices.h"
#include "base/error.h"
#include "base/platform.h"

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

// "auto" tries them in this order.
constexpr std::array kGpuKinds = {
    GpuKind{"cuda", cuda::has_driver, cuda::device_count, cuda::describe, cuda::start},
    GpuKind{"vulkan", vulkan::has_driver, vulkan::device_count, vulkan::describe, vulkan::start}};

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

DeviceInfo start_checked(const GpuKind& kind, int index, bool was_asked_for) {
  DeviceInfo gpu = kind.describe(index);
  if (gpu.identity == 0) return kind.start(index);
  // One that is known to be unfit is never started.
  const bool is_first_use = !has_verdict(gpu);
  if (is_first_use) gpu = kind.start(index);
  // A verdict is kept, so it must not depend on one run's threads.
  check_fitness(gpu, choose_devices(kHostDevice).host, was_asked_for);
  if (!is_first_use) return kind.start(index);
  // The driver starts afresh, without the memory of all that the checkup compiled.
  gpu = {};
  platform::return_free_memory();
  return kind.start(index);
}

DeviceInfo start_gpu(const GpuChoice& choice) {
  const int count = choice.kind->count();
  if (choice.index >= count) {
    fail(ErrorKind::kUnsupported, "there is no device {}:{}; `coppice devices` lists those that there are",
         choice.kind->name, *choice.index);
  }
  for (int index = choice.index.value_or(0);; ++index) {
    try {
      return start_checked(*choice.kind, index, true);
    } catch (const Error&) {
      if (choice.index || index + 1 == count || choice.kind->describe(index + 1).is_software) throw;
    }
  }
}

// Calls visit(kind, index) for each GPU while that returns true, and returns the errors on the way.
std::vector<std::string> visit_gpus(FunctionRef<bool(const GpuKind&, int)> visit) {
  std::vector<std::string> problems;
  for (const GpuKind& kind : kGpuKinds) {
    for (int index = 0, count = kind.has_driver() ? 1 : 0; index < count; ++index) {
      try {
        count = kind.count();
        if (!visit(kind, index)) return problems;
      } catch (const Error& error) {
        problems.emplace_back(error.what());
      }
    }
  }
  return problems;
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

DeviceList list_devices(bool starts) {
  DeviceList list{{choose_devices(kHostDevice).host}, {}};
  list.problems = visit_gpus([&](const GpuKind& kind, int index) {
    list.devices.push_back(starts ? kind.start(index) : kind.describe(index));
    return true;
  });
  return list;
}

std::vector<std::string> missing_drivers() {
  std::vector<std::string> causes;
  for (const GpuKind& kind : kGpuKinds) {
    try {
      if (!kind.has_driver()) kind.count();
    } catch (const Error& error) {
      causes.emplace_back(error.what());
    }
  }
  return causes;
}

Devices choose_devices(std::string_view choice, int threads) {
  check_device_choice(choice, "the device");
  if (choice == kReferenceDevice) return {reference_device()};
  Devices devices{cpu_device(chosen_kernels(), threads == 0 ? default_threads() : threads)};
  if (const std::optional<GpuChoice> gpu = parse_gpu_choice(choice)) {
    devices.gpu = start_gpu(*gpu);
    devices.gpu_was_asked_for = true;
  }
  if (choice != kAnyDevice) return devices;
  const auto problems = visit_gpus([&](const GpuKind& kind, int index) {
    if (kind.describe(index).is_software) return true;
    devices.gpu = start_checked(kind, index, false);
    return false;
  });
  if (!devices.gpu && !problems.empty()) devices.problem = problems.front();
  return devices;
}

std::unique_ptr<Backend> make_backend(std::string_view choice, int threads) {
  const Devices devices = choose_devices(choice, threads);
  const DeviceInfo& device = devices.gpu ? *devices.gpu : devices.host;
  return device.make_backend(device);
}

}  // namespace coppice
