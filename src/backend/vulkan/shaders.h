#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>

#include "backend/buffer.h"

namespace coppice::vulkan {

using Address = uint64_t;

template <class T>
Address address_of(DevicePtr<T> memory) {
  return reinterpret_cast<uintptr_t>(memory.address);
}

template <class T>
DevicePtr<T> device_pointer(Address address) {
  return {reinterpret_cast<T*>(address)};  // NOLINT(performance-no-int-to-ptr): the host never follows it.
}

#include "backend/vulkan/shaders/arguments.h"

constexpr uint32_t kMostArgumentBytes = 128;

// One for each shaders/NAME.comp.
enum class Shader : uint8_t {
  kAttend,
  kAttendPrompt,
  kCombine,
  kCompact,
  kConvolve,
  kCopy,
  kCopyRows,
  kCosSin,
  kDelta,
  kDotProduct,
  kEmbed,
  kFold,
  kGate,
  kGroup,
  kHistory,
  kMap,
  kMatrixProduct,
  kPrepare,
  kProduct,
  kRotate,
  kRoute,
  kStore,
  kSums,
  kWideDotProduct,
  kWideProduct,
};

// A shader with its specialisation constants, by their ids.
struct Kernel {
  Shader shader;
  std::array<int32_t, 12> constants{};
  bool aligned = false;        // As kAligned in shaders/common.glsl, whose id comes next.
  uint32_t subgroup_size = 0;  // If it needs one.

  bool operator<(const Kernel& other) const {
    return std::tie(shader, constants, aligned) < std::tie(other.shader, other.constants, other.aligned);
  }
};

std::span<const uint32_t> spirv_of(Shader shader);
uint64_t hash_of_shaders();

}  // namespace coppice::vulkan
