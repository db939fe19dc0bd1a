#include "backend/vulkan/shaders.h"

#include <initializer_list>

#include "format/checksum.h"

namespace coppice::vulkan {
namespace {

// The build writes this list, in the order of the shaders' names.
const std::initializer_list<std::initializer_list<uint32_t>> kSpirv = {
#include "spirv/all.inc"
};

}  // namespace

std::span<const uint32_t> spirv_of(Shader shader) { return kSpirv.begin()[static_cast<size_t>(shader)]; }

uint64_t hash_of_shaders() {
  uint64_t hash = 0;
  for (const std::span<const uint32_t> words : kSpirv) hash = checksum(std::as_bytes(words), hash);
  return hash;
}

}  // namespace coppice::vulkan
