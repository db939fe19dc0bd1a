#include "store/import/source_rows.h"

#include <algorithm>
#include <cstring>

namespace coppice {
namespace {

// Safetensors keep neighbouring codes in a byte. A GGUF block is its scale, and then bytes that pair each code of its
// first half with the same one of its second.
std::vector<std::byte> mxfp4_blocks(std::span<const std::byte> codes, std::span<const std::byte> scales) {
  constexpr size_t kHalf = kMxfp4CodeBytes / 2;
  constexpr std::byte kLow{0x0F};
  std::vector<std::byte> blocks(codes.size() + scales.size());
  std::byte* out = blocks.data();
  const std::byte* in = codes.data();
  for (const std::byte scale : scales) {
    *out++ = scale;
    for (size_t i = 0; i < kHalf; ++i) {
      *out++ = (in[i] & kLow) | in[kHalf + i] << 4;
      *out++ = in[i] >> 4 | (in[kHalf + i] & ~kLow);
    }
    in += kMxfp4CodeBytes;
  }
  return blocks;
}

// Takes every `step`th row from `first` of a matrix that is stored column after column, a band of columns at a time so
// that it stays in the cache.
template <size_t ValueBytes>
std::vector<std::byte> rows_of_columns(std::span<const std::byte> bytes, size_t cols, size_t first, size_t step) {
  constexpr size_t kBand = 32;
  const size_t stored_rows = bytes.size() / ValueBytes / cols;
  std::vector<std::byte> rows(bytes.size() / step);
  for (size_t band = 0; band < cols; band += kBand) {
    for (size_t row = 0; row < stored_rows / step; ++row) {
      for (size_t col = band; col < std::min(band + kBand, cols); ++col) {
        std::memcpy(&rows[(row * cols + col) * ValueBytes],
                    &bytes[(col * stored_rows + first + row * step) * ValueBytes], ValueBytes);
      }
    }
  }
  return rows;
}

void keep_every_other_row(std::vector<std::byte>& bytes, size_t row_bytes, size_t first) {
  for (size_t at = 0; at < bytes.size() / 2; at += row_bytes) {
    std::memmove(&bytes[at], &bytes[2 * at + first * row_bytes], row_bytes);
  }
  bytes.resize(bytes.size() / 2);
}

}  // namespace

void gather_own_rows(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes) {
  const size_t first = stored.order.rows == SourceOrder::kOdd ? 1 : 0;
  const size_t step = stored.order.rows == SourceOrder::kAll ? 1 : 2;
  if (stored.order.transposed) {
    const auto turn = std::get<FloatType>(stored.type) == FloatType::kF32 ? rows_of_columns<4> : rows_of_columns<2>;
    bytes[0] = turn(bytes[0], plan.cols, first, step);
  } else if (step > 1) {
    // A bias has a value for each row of its matrix.
    const std::vector<SourceRange> row = stored.ranges(0, plan.is_matrix() ? plan.cols : 1);
    for (size_t run = 0; run < row.size(); ++run)
      keep_every_other_row(bytes[run], row[run].end - row[run].begin, first);
  }
  if (!stored.has_scales_apart()) return;
  bytes[0] = mxfp4_blocks(bytes[0], bytes[1]);
  bytes.resize(1);
}

}  // namespace coppice
