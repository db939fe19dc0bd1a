#include "backend/cuda/kernel.cuh"
#include "format/tiles.h"

namespace coppice::cuda {
namespace {

constexpr int kEmbedThreads = 256;
constexpr int kRowCopyThreads = 1024;

struct Embedding {
  const std::byte* tiles;
  const TokenId* tokens;
  float* out;
  size_t tile_bytes;
  uint64_t signs;
  int width;
  float scale;
  int rotated;
  int encoding;
};

__device__ float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }

template <class Block>
__device__ int q4_code(const Block& block, int row, int col) {
  return (block.codes[col / 8][row][col % 4] >> (col & 4)) & 15;
}

template <int Groups>
__device__ float affine_weight(const std::byte* tile, int row, int block, int col) {
  const auto& q4 = reinterpret_cast<const Q4AffineBlock<Groups>*>(tile)[block];
  const int group = col * Groups / kBlockCols;
  return from_half(q4.scales[group][row]) * q4_code(q4, row, col) + from_half(q4.biases[group][row]);
}

__device__ float stored_weight(Encoding encoding, const std::byte* tile, int row, int block, int col) {
  if (encoding == Encoding::kF16) return from_half(reinterpret_cast<const F16Block*>(tile)[block].values[col][row]);
  if (encoding == Encoding::kQ8) {
    const Q8Block& q8 = reinterpret_cast<const Q8Block*>(tile)[block];
    return from_half(q8.scales[row]) * q8.codes[col / 4][row][col % 4] + from_half(q8.biases[row]);
  }
  if (encoding == Encoding::kQ4G32) return affine_weight<2>(tile, row, block, col);
  if (encoding == Encoding::kQ4G64) return affine_weight<1>(tile, row, block, col);
  const auto* header = reinterpret_cast<const Q4Header*>(tile);
  const Q4Block& q4 = reinterpret_cast<const Q4Block*>(header + 1)[block];
  const Q4Block::Group group = q4.groups[row][col / kGroupCols];
  return header->row_scales[row] * (group.scale * (8 * q4_code(q4, row, col) - group.zero));
}

__global__ void embed_kernel(const Embedding e) {
  await_earlier_kernels();
  const int col = blockIdx.y * kEmbedThreads + threadIdx.x;
  if (col - lane_index() >= e.width) return;
  const TokenId token = e.tokens[blockIdx.x];
  float value = stored_weight(static_cast<Encoding>(e.encoding), e.tiles + token / kTileRows * e.tile_bytes,
                              token % kTileRows, col / kBlockCols, col % kBlockCols);
  if (e.rotated) {
    for (int step = 1; step < kGroupCols; step *= 2) value = lane_butterfly(value, step);
    value *= rotation_factor(e.signs, col % kBlockCols);
  }
  if (col < e.width) e.out[size_t{blockIdx.x} * e.width + col] = value * e.scale;
}

struct RowCopying {
  const std::byte* from;
  std::byte* to;
  const RowMove* moves;
  size_t tile_bytes;
  int block_bytes;
  int code_bytes;  // As block_code_bytes gives them.
};

// One thread block for each row.
__global__ void copy_rows_kernel(const RowCopying c) {
  const RowMove move = c.moves[blockIdx.y];
  await_earlier_kernels(true);
  const std::byte* from = c.from + move.from / kTileRows * c.tile_bytes;
  std::byte* to = c.to + move.to / kTileRows * c.tile_bytes;
  for (int at = threadIdx.x * 2 * kTileRows; at < c.tile_bytes; at += blockDim.x * 2 * kTileRows) {
    const auto place = [&](int row) {
      if (at % c.block_bytes >= c.code_bytes) return at + row % kTileRows * 2;
      return at / (4 * kTileRows) * (4 * kTileRows) + row % kTileRows * 4 + at / (2 * kTileRows) % 2 * 2;
    };
    *reinterpret_cast<uint16_t*>(to + place(move.to)) = *reinterpret_cast<const uint16_t*>(from + place(move.from));
  }
  __threadfence();
}

}  // namespace

void embed(Queue& queue, const Matrix& table, const TokenId* tokens, int rows, float scale, float* out) {
  const MatrixLayout& layout = table.layout;
  queue.launch(embed_kernel, dim3(rows, ceil_div(layout.cols, kEmbedThreads)), kEmbedThreads,
               {table.tiles.address, tokens, out, layout.tile_bytes(), layout.rotation.value_or(0), layout.cols, scale,
                layout.rotation.has_value(), static_cast<int>(layout.encoding)});
}

void copy_rows(Queue& queue, const Matrix& from, std::span<const RowMove> moves, std::byte* to) {
  const MatrixLayout& layout = from.layout;
  const int block_bytes = static_cast<int>(layout.tile_bytes() / layout.blocks());
  queue.launch(copy_rows_kernel, dim3(1, moves.size()), kRowCopyThreads,
               {from.tiles.address, to, moves.data(), layout.tile_bytes(), block_bytes,
                static_cast<int>(block_code_bytes(layout))});
  queue.fence();  // Products read their matrices early.
}

}  // namespace coppice::cuda
