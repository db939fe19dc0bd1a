#include "backend/vulkan/api.h"

#include "base/error.h"

namespace coppice::vulkan {

void check(VkResult result, const char* action) {
  if (result >= VK_SUCCESS) return;
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    fail(ErrorKind::kOutOfMemory, "the GPU ran out of memory while {}", action);
  }
  if (result == VK_ERROR_DEVICE_LOST) {
    fail(ErrorKind::kIo, "the GPU was lost while {}: its driver has reset it, or it has been removed", action);
  }
  fail(ErrorKind::kIo, "the GPU failed while {}: Vulkan error {}", action, static_cast<int>(result));
}

}  // namespace coppice::vulkan
