#include "backend/vulkan/devices.h"
#include "base/error.h"

// Takes the place of backend/vulkan/ in a build that has no shader compiler.
namespace coppice::vulkan {
namespace {

[[noreturn]] void refuse_vulkan() {
  fail(ErrorKind::kUnsupported, "cannot use Vulkan: this program was built without it");
}

}  // namespace

bool has_driver() { return false; }
int device_count() { refuse_vulkan(); }
DeviceInfo describe(int /*index*/) { refuse_vulkan(); }
DeviceInfo start(int /*index*/) { refuse_vulkan(); }

}  // namespace coppice::vulkan
