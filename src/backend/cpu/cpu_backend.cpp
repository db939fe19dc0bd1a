#include "backend/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "backend/host_kv.h"
#include "format/rotation.h"

namespace coppice {
namespace {

constexpr size_t kMaxFusedProducts = 4;
constexpr size_t kItemBytes = 16 << 10;     // Weights per item: about a microsecond, so threads end together.
constexpr int kParallelValues = 4096;       // Below this, one thread prepares an input faster than several.
constexpr size_t kScoreFloats = 128 << 10;  // Per thread, so that attention's scores stay in L2.

bool takes_same_input(const MatrixLayout& a, const MatrixLayout& b) {
  return a.rotation == b.rotation && a.encoding == b.encoding;
}

KernelMatrix for_kernel(const Matrix& matrix) { return {matrix.tiles.address, matrix.bias.address}; }

Product product_of(const Matrix& matrix, DevicePtr<float> out, bool accumulate) {
  const MatrixLayout& layout = matrix.layout;
  return {layout.encoding, layout.rows, layout.blocks(), layout.tile_bytes(), for_kernel(matrix), {},
          nullptr,         0,           out.address,     accumulate};
}

// f16 kernels take four tiles at a time.
int tiles_per_item(const Product& product) {
  return product.encoding == Encoding::kF16 ? 4 : static_cast<int>(ceil_div(kItemBytes, product.tile_bytes));
}

int item_count(const Product& product) { return ceil_div(product.outputs, kTileRows * tiles_per_item(product)); }

}  // namespace

std::string CpuBackend::description() const {
  return fmt::format("cpu ({}, {} thread{})", kernels_.name, pool().threads(), pool().threads() == 1 ? "" : "s");
}

std::byte* CpuBackend::scratch(size_t bytes) {
  if (scratch_.size() < bytes) scratch_ = allocate(std::bit_ceil(bytes));
  return scratch_.as<std::byte>().address;
}

void CpuBackend::project(const Input& input, std::span<const Projection> projections) {
  while (!projections.empty()) {
    const MatrixLayout& layout = projections.front().matrix->layout;
    std::array<Product, kMaxFusedProducts> products{};
    size_t count = 0;
    for (const Projection& next : projections) {
      if (count == products.size() || !takes_same_input(layout, next.matrix->layout)) break;
      products[count++] = product_of(*next.matrix, next.out, next.accumulate);
    }
    multiply(input, layout, std::span(products).first(count));
    projections = projections.subspan(count);
  }
}

void CpuBackend::project_gated(const Input& input, const Matrix& gate, const Matrix& up, DevicePtr<float> out) {
  Product product = product_of(up, out, false);
  product.gate = for_kernel(gate);
  multiply(input, up.layout, {&product, 1});
}

const void* CpuBackend::prepare(const Input& input, const MatrixLayout& layout, int first_row, int rows) {
  std::array<float, kBlockCols> signs{};
  if (layout.rotation) signs = rotation_factors(*layout.rotation);
  const size_t padded_cols = round_up(layout.cols, kBlockCols);
  std::byte* out = scratch(rows * padded_cols * sizeof(float));
  const auto prepare_row = [&](int row, int /*thread*/) {
    const InputRow source{input.values.address + static_cast<size_t>(first_row + row) * layout.cols,
                          layout.cols,
                          input.norm.address,
                          input.epsilon,
                          layout.rotation ? signs.data() : nullptr,
                          layout.encoding == Encoding::kQ8};
    if (layout.encoding == Encoding::kF16) {
      kernels_.float_row(source, reinterpret_cast<float*>(out) + row * padded_cols);
    } else {
      kernels_.quantize_row(source, reinterpret_cast<InputBlock*>(out) + row, rows);
    }
  };
  // Neighbouring rows share cache lines, so each thread takes a run of them.
  const int runs = std::clamp(rows * layout.cols / kParallelValues, 1, std::min(rows, pool().threads()));
  pool().for_each(runs, [&](int run, int thread) {
    for (int row = rows * run / runs; row < rows * (run + 1) / runs; ++row) prepare_row(row, thread);
  });
  return out;
}

// With many rows the arithmetic hides the reading of the weights, so a prompt simply takes one sweep per chunk.
void CpuBackend::multiply(const Input& input, const MatrixLayout& layout, std::span<Product> products) {
  std::array<int, kMaxFusedProducts + 1> first_items{};
  for (size_t i = 0; i < products.size(); ++i) first_items[i + 1] = first_items[i] + item_count(products[i]);
  for (int first_row = 0; first_row < input.rows;) {
    const int left = input.rows - first_row;
    const int rows = ceil_div(left, ceil_div(left, kMaxKernelRows));
    const void* prepared = prepare(input, layout, first_row, rows);
    for (Product& product : products) {
      product.input = prepared;
      product.rows = rows;
    }
    pool().for_each(first_items[products.size()], [&](int item, int /*thread*/) {
      size_t i = 0;
      while (item >= first_items[i + 1]) ++i;
      const int tiles = tiles_per_item(products[i]);
      const int first = (item - first_items[i]) * tiles;
      kernels_.multiply(products[i], first, std::min(first + tiles, ceil_div(products[i].outputs, kTileRows)));
    });
    for (Product& product : products) product.out += static_cast<size_t>(rows) * product.outputs;
    first_row += rows;
  }
}

void CpuBackend::attend(const Attention& attention) {
  const int kv_heads = attention.cache.shape.heads;
  const int head_dim = attention.cache.shape.head_dim;
  const AttentionCall call{attention.rows,
                           attention.heads,
                           kv_heads,
                           head_dim,
                           attention.rope_pairs,
                           attention.scale,
                           attention.places.address,
                           attention.turns.address,
                           attention.queries.address,
                           attention.keys.address,
                           attention.values.address,
                           reinterpret_cast<uint16_t* const*>(attention.cache.table.address),
                           attention.out.address};

  // An item is some queries of one KV head: as many as can share a reading of it, while every thread has work.
  const size_t score_stride = round_up(attention.slots, kPageSlots) + kTileRows;
  const int queries = attention.rows * (attention.heads / kv_heads);
  const int most = std::clamp(static_cast<int>(kScoreFloats / score_stride), 6, kMaxKernelRows);
  const int count = ceil_div(queries, std::max(ceil_div(queries, most), pool().threads() / kv_heads));
  const int parts = ceil_div(queries, count);
  const size_t floats = count * (score_stride + 2 * kv_padded_dim(head_dim));
  auto* memory = reinterpret_cast<float*>(scratch(pool().threads() * floats * sizeof(float)));

  if (parts > 1) pool().for_each(kv_heads, [&](int head, int /*thread*/) { kernels_.store_kv(call, head); });
  pool().for_each(kv_heads * parts, [&](int item, int thread) {
    if (parts == 1) kernels_.store_kv(call, item);
    const int first = item % parts * count;
    kernels_.attend(call, item / parts, first, std::min(count, queries - first), memory + thread * floats,
                    score_stride);
  });
}

}  // namespace coppice
