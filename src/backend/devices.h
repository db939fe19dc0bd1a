#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "backend/backend.h"

// Finds this machine's devices. Only here is each kind known by name.
namespace coppice {

constexpr const char* kAnyDevice = "auto";
constexpr const char* kHostDevice = "cpu";

std::string device_choices();  // For help texts, such as "auto|cpu|ID".
// Throws kInvalidArgument unless it is one of those. `option` is what the message calls it.
void check_device_choice(std::string_view choice, std::string_view option);

struct DeviceList {
  std::vector<DeviceInfo> devices;    // The CPU comes first.
  std::vector<std::string> problems;  // Why a GPU or its driver cannot be used.
};

// Only a GPU that has been started says what it has free, or can make a backend. This checks none of them.
DeviceList list_devices(bool starts = false);
// Why each kind of GPU that has no driver here cannot be used.
std::vector<std::string> missing_drivers();

// What a model may be placed on.
struct Devices {
  DeviceInfo host;
  std::optional<DeviceInfo> gpu{};
  bool gpu_was_asked_for = false;  // A model that cannot use it is then refused.
  std::string problem{};           // Why there is no GPU, where a user would expect one.
};

// Starts the chosen GPU, or for "auto" the first that starts, passes its checkup and beats the host. Throws
// kUnsupported, with the cause, for one that was asked for and cannot be used. No `threads` means one for each fast
// core.
Devices choose_devices(std::string_view choice, int threads = 0);

// On the GPU that the choice gives, or else on the host.
std::unique_ptr<Backend> make_backend(std::string_view choice, int threads = 0);

}  // namespace coppice
