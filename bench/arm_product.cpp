// Runs one matrix product on one set's kernels and does nothing else, for scripts/count-arm to trace.
#include <array>
#include <cstdlib>
#include <string_view>

#include "backend/cpu/instruction_sets.h"

namespace {

constexpr int kTiles = 2;  // The widest f16 panel on NEON.
constexpr int kMostBlocks = 2;

// The kernels' instructions do not depend on the values.
alignas(64) std::array<std::byte, sizeof(coppice::F16Block) * kTiles * kMostBlocks> weights;
alignas(64) std::array<float, size_t{coppice::kMaxKernelRows} * kMostBlocks * coppice::kBlockCols> inputs;
alignas(64) std::array<float, size_t{kTiles} * coppice::kTileRows> results;

}  // namespace

// arm_product ENCODING ROWS BLOCKS, on the kernels that COPPICE_ISA names.
int main(int argc, char** argv) {
  using namespace coppice;
  if (argc != 4) return 2;
  const auto encoding = parse_encoding(argv[1]);
  const int rows = std::atoi(argv[2]);
  const int blocks = std::atoi(argv[3]);
  if (!encoding || rows < 1 || rows > kMaxKernelRows || blocks < 1 || blocks > kMostBlocks) return 2;

  std::array<RowTarget, kMaxKernelRows> targets{};
  targets.fill({results.data(), 1});
  Product product{};
  product.encoding = *encoding;
  product.outputs = kTiles * kTileRows;
  product.blocks = blocks;
  product.tile_bytes = sizeof(F16Block) * kMostBlocks;
  product.matrix.tiles = weights.data();
  product.input = inputs.data();
  product.rows = rows;
  product.targets = targets.data();
  chosen_kernels().multiply(product, 0, kTiles);
}
