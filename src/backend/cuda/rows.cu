#include "backend/cuda/kernel.cuh"
#include "format/tile_codes.h"

namespace coppice::cuda {
namespace {

constexpr int kEmbedThreads = 256;
constexpr int kRowCopyThreads = 1024;

struct Embedding {
  const std::byte* tiles;
  const float* input_signs;
  const TokenId* tokens;
  float* out;
  size_t tile_bytes;
  uint64_t signs;
  int width;
  float scale;
  int rotated;
  int unused;
};

struct WidenHalf {
  __device__ float operator()(uint16_t bits) const { return __half2float(__ushort_as_half(bits)); }
};

template <class Block>
__global__ void embed_kernel(const Embedding e) {
  await_earlier_kernels();
  const int col = blockIdx.y * kEmbedThreads + threadIdx.x;
  if (col - lane_index() >= e.width) return;
  const TokenId token = e.tokens[blockIdx.x];
  float value = tile_weight<Block>(e.tiles + token / kTileRows * e.tile_bytes, token % kTileRows, col, WidenHalf{});
  if (e.rotated) {
    for (int step = 1; step < kGroupCols; step *= 2) value = lane_butterfly(value, step);
    value *= rotation_factor(e.signs, col % kBlockCols);
  }
  if (col >= e.width) return;
  if (e.input_signs != nullptr) value *= e.input_signs[col];
  e.out[size_t{blockIdx.x} * e.width + col] = value * e.scale;
}

struct RowCopying {
  const std::byte* from;
  std::byte* to;
  const RowMove* moves;
  size_t tile_bytes;
  RowLines lines;
};

// One thread block for each row.
__global__ void copy_rows_kernel(const RowCopying c) {
  const RowMove move = c.moves[blockIdx.y];
  await_earlier_kernels(true);
  const std::byte* from = c.from + move.from / kTileRows * c.tile_bytes;
  std::byte* to = c.to + move.to / kTileRows * c.tile_bytes;
  for (int at = threadIdx.x * 2 * kTileRows; at < c.tile_bytes; at += blockDim.x * 2 * kTileRows) {
    const int in_part = at % static_cast<int>(c.lines.part_bytes);
    const auto place = [&](int row) {
      if (in_part >= c.lines.wide_bytes) return at + row % kTileRows * 2;
      const int half = in_part / (2 * kTileRows) % 2;  // Two threads share a line in which a row has four bytes.
      return at - half * 2 * kTileRows + row % kTileRows * 4 + half * 2;
    };
    *reinterpret_cast<uint16_t*>(to + place(move.to)) = *reinterpret_cast<const uint16_t*>(from + place(move.from));
  }
  __threadfence();
}

}  // namespace

void embed(Queue& queue, const Matrix& table, const TokenId* tokens, int rows, float scale, float* out) {
  const MatrixLayout& layout = table.layout;
  const auto kernel =
      visit_any_block_type(layout.encoding, []<class Block>(BlockType<Block>) { return &embed_kernel<Block>; });
  queue.launch(kernel, dim3(rows, ceil_div(layout.cols, kEmbedThreads)), kEmbedThreads,
               {table.tiles.address, table.input_signs.address, tokens, out, layout.tile_bytes(),
                layout.rotation.value_or(0), layout.cols, scale, layout.rotation.has_value(), 0});
}

void copy_rows(Queue& queue, const Matrix& from, std::span<const RowMove> moves, std::byte* to) {
  const MatrixLayout& layout = from.layout;
  queue.launch(copy_rows_kernel, dim3(1, moves.size()), kRowCopyThreads,
               {from.tiles.address, to, moves.data(), layout.tile_bytes(), row_lines(layout)});
  queue.fence();  // Products read their matrices early.
}

}  // namespace coppice::cuda
