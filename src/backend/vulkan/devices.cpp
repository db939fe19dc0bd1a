#include "backend/vulkan/devices.h"

#include "backend/vulkan/vulkan_backend.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/platform.h"

namespace coppice::vulkan {
namespace {

// What a driver takes as it compiles and runs. The first was measured with NVIDIA's, and the last with lavapipe.
constexpr uint64_t kCardDriverBytes = uint64_t{256} << 20;
constexpr uint64_t kHostDriverBytes = uint64_t{160} << 20;
constexpr uint64_t kSoftwareDriverBytes = uint64_t{192} << 20;
constexpr uint64_t kDesktopMarginBytes = uint64_t{512} << 20;  // Any card may drive a display.
constexpr uint64_t kLargestBuffer = uint64_t{1} << 30;         // Drivers place larger ones badly, whatever they allow.

struct Found {
  std::vector<Adapter> adapters;
  std::string problem;  // Why there is none.
};

// Loading the drivers is slow, so they are asked once.
const Found& found() {
  static const Found kFound = [] {
    Found all{{}, "cannot use Vulkan: its drivers find no GPU"};
    try {
      const std::shared_ptr<Instance> instance = Instance::shared();
      for (VkPhysicalDevice device : instance->devices()) all.adapters.push_back(describe_adapter(*instance, device));
    } catch (const Error& error) {
      all.problem = error.what();
    }
    platform::return_llvm_pages();
    return all;
  }();
  return kFound;
}

bool is_portable_forced() {
  const std::string path = environment_variable("COPPICE_VULKAN");
  if (!path.empty() && path != "portable") {
    fail(ErrorKind::kInvalidArgument, "COPPICE_VULKAN must be \"portable\" or unset, not \"{:.100}\"", path);
  }
  return !path.empty();
}

Products products_of(const Adapter& adapter) {
  if (is_portable_forced() || !adapter.has_fast_integer_dots) return Products::kPortable;
  return adapter.has_fast_matrices ? Products::kMatrices : Products::kDots;
}

uint64_t identity_of(const Adapter& adapter, Products products) {
  return hash_append(hash_append(adapter.identity, hash_of_shaders()), static_cast<int>(products));
}

}  // namespace

bool has_driver() { return !found().adapters.empty(); }

int device_count() {
  if (!has_driver()) throw_error(ErrorKind::kUnsupported, found().problem);
  return static_cast<int>(found().adapters.size());
}

DeviceInfo describe(int index) {
  const Adapter& adapter = found().adapters.at(index);
  if (!adapter.lack.empty()) {
    fail(ErrorKind::kUnsupported, "cannot use Vulkan: the {} lacks {}", adapter.name, adapter.lack);
  }
  DeviceInfo device;
  device.kind = "vulkan";
  device.id = fmt::format("{}:{}", device.kind, index);
  device.name = adapter.name;
  device.driver = adapter.driver;
  device.identity = identity_of(adapter, products_of(adapter));
  device.is_gpu = true;
  device.is_software = adapter.is_software;
  device.unified = !adapter.is_card;
  device.memory_bytes = adapter.memory_bytes;
  device.host_driver_bytes = adapter.is_software ? kSoftwareDriverBytes : kHostDriverBytes;
  device.largest_buffer = std::min(kLargestBuffer, adapter.largest_allocation);
  device.limits = kLimits;
  device.kv_page_bytes = kv_page_bytes;
  device.delta_state_bytes = delta_state_bytes;
  device.scratch_bytes = VulkanBackend::scratch_bytes;
  return device;
}

DeviceInfo with_traits(DeviceInfo device, const Traits& traits) {
  const int index = std::stoi(device.id.substr(device.kind.size() + 1));
  device.unified = traits.unified;
  device.chunk_rows = traits.unified ? 256 : device.memory_bytes >= uint64_t{15} << 30 ? 2048 : 512;
  // Holding the context saves starting the driver again for each backend.
  std::shared_ptr<Context> context = Context::shared(index);
  device.identity = identity_of(context->adapter(), traits.products);
  device.make_backend = [index, traits, context](const DeviceInfo& self) {
    return std::make_unique<VulkanBackend>(self, Context::shared(index), traits);
  };
  return device;
}

DeviceInfo start(int index) {
  DeviceInfo device = describe(index);
  const std::shared_ptr<Context> context = Context::shared(index);
  const Adapter& adapter = context->adapter();
  const uint64_t free = context->free_bytes();
  device.free_bytes = free - std::min(free, adapter.is_card ? kDesktopMarginBytes : 0);
  device.driver_bytes = (adapter.is_card ? kCardDriverBytes : 0) + gpu::Memory::kMostSpareBytes;
  return with_traits(device, {!adapter.is_card, products_of(adapter)});
}

}  // namespace coppice::vulkan
