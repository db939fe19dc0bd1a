#include "backend/cpu/neon_dot/dot.h"

namespace coppice {
namespace {

inline void multiply_int8_tiles(const Product& product, const std::byte* tile, int /*tiles*/, TileRow* out) {
  multiply_tile_as<ByRows>(product, tile, out);
}

}  // namespace

extern const Kernels kNeonDotKernels = kernel_table("neon-dot");

}  // namespace coppice
