#include "format/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/half.h"
#include "format/quad.h"

namespace coppice {
namespace {

// The levels origin + step * code, and the squared error they leave.
struct Levels {
  Quad step{};
  Quad origin{};
  Quad error = splat(INFINITY);

  void keep_better(const Levels& other) {
    const auto better = other.error < error;
    step = better ? other.step : step;
    origin = better ? other.origin : origin;
    error = better ? other.error : error;
  }
};

// Rounds the group to the given levels, then fits levels to those codes by least squares. The group must have zero
// mean; the error leaves out the constant sum of its squares.
Levels refit(const QuadGroup& group, Quad step, Quad origin, float top) {
  const Quad inverse = reciprocal(step);
  Quad codes{};
  Quad squares{};
  Quad products{};
  for (const Quad value : group) {
    const Quad code = round_within((value - origin) * inverse, 0, top);
    codes += code;
    squares += code * code;
    products += code * value;
  }
  const Quad mean_code = codes / kGroupCols;
  const Quad fitted = products * reciprocal(squares - codes * mean_code);
  return {fitted, -fitted * mean_code, -fitted * products};
}

Levels search_levels(QuadGroup group, float top) {
  Quad mean{};
  for (const Quad value : group) mean += value / kGroupCols;
  Quad low{};
  Quad high{};
  for (Quad& value : group) {
    value -= mean;
    low = lesser(low, value);
    high = greater(high, value);
  }
  // Each end of the range moves inward by a fraction of a step: clipping one extreme can refine all the rest.
  constexpr std::array kInsets = {-0.2F, 0.1F, 0.4F, 0.7F};
  const Quad full_step = (high - low) / top;
  Levels best;
  for (const float low_inset : kInsets) {
    for (const float high_inset : kInsets) {
      best.keep_better(
          refit(group, full_step * (1 - (low_inset + high_inset) / top), low + full_step * low_inset, top));
    }
  }
  best.keep_better(refit(group, best.step, best.origin, top));
  best.origin += mean;
  return best;
}

// Of the same group in four rows, which are `stride` groups apart. A negative scale runs its codes backwards.
Levels known_levels(const KnownLevels& known, size_t first, size_t stride, float top) {
  Levels levels;
  for (int lane = 0; lane < kQuadRows; ++lane) {
    const float scale = known.scales[first + lane * stride];
    levels.step[lane] = std::abs(scale);
    levels.origin[lane] = known.biases[first + lane * stride] + std::min(scale, 0.0F) * top;
  }
  return levels;
}

// A stored zero point lies among the codes, so the levels of a group that is all of one sign must stretch to zero.
Levels stretched_to_zero(const Levels& levels, float top) {
  const Quad origin = lesser(levels.origin, Quad{});
  return {(greater(levels.origin + top * levels.step, Quad{}) - origin) / top, origin};
}

// Writes one group of four rows, with its levels moved to the best that the two stored bytes can express.
template <class Block>
void store_group(const QuadGroup& group, const Levels& ideal, Quad unit, Block& block, int half, int first_row) {
  constexpr float kMiddle = kTopCode<Block> / 2;
  const Quad scale = round_within(ideal.step * reciprocal(unit), 1, 255);
  const Quad step = scale * unit;
  const Quad inverse = reciprocal(step);
  const Quad centre = ideal.origin + kMiddle * ideal.step;
  Levels best;  // Its origin holds the zero point.
  for (const float nudge : {-0.49F, 0.49F}) {
    const Quad zero = round_within((kMiddle - centre * inverse) * 8 + nudge, 0, 16 * Block::kCentre - 1);
    Quad error{};
    for (const Quad value : group) {
      const Quad miss = (nearest_code<Block>(value, inverse, zero) - zero / 8) * step - value;
      error += miss * miss;
    }
    best.keep_better({step, zero, error});
  }
  QuadGroup codes;
  for (int col = 0; col < kGroupCols; ++col) codes[col] = nearest_code<Block>(group[col], inverse, best.origin);
  put_quad_group(codes, scale, best.origin, block, half, first_row);
}

template <class Block>
void encode_with_zero_points(std::span<const float> rows, const KnownLevels& known, std::byte* tile) {
  constexpr float kTop = kTopCode<Block>;
  const size_t cols = rows.size() / kTileRows;
  auto* header = reinterpret_cast<TileHeader*>(tile);
  auto* blocks = reinterpret_cast<Block*>(header + 1);
  std::memset(blocks, 0, cols / kBlockCols * sizeof(Block));
  std::vector<QuadGroup> groups(cols / kGroupCols);
  std::vector<Levels> levels(groups.size());
  for (int row = 0; row < kTileRows; row += kQuadRows) {
    for (size_t col = 0; col < cols; ++col) {
      const float* value = &rows[row * cols + col];
      groups[col / kGroupCols][col % kGroupCols] = Quad{value[0], value[cols], value[2 * cols], value[3 * cols]};
    }
    Quad unit{};
    for (size_t g = 0; g < groups.size(); ++g) {
      const Levels found = known.scales.empty() ? search_levels(groups[g], kTop)
                                                : known_levels(known, row * groups.size() + g, groups.size(), kTop);
      levels[g] = stretched_to_zero(found, kTop);
      unit = greater(unit, levels[g].step / 255);
    }
    for (size_t g = 0; g < groups.size(); ++g) {
      store_group(groups[g], levels[g], unit, blocks[g / 2], static_cast<int>(g % 2), row);
    }
    for (int lane = 0; lane < kQuadRows; ++lane) header->row_scales[row + lane] = unit[lane] / 8;
  }
}

}  // namespace

void encode_zero_point_tile(Encoding encoding, std::span<const float> rows, const KnownLevels& known, std::byte* tile) {
  if (encoding == Encoding::kQ5) return encode_with_zero_points<Q5Block>(rows, known, tile);
  encode_with_zero_points<Q4Block>(rows, known, tile);
}

void encode_q8_tile(std::span<const float> rows, std::byte* tile) {
  const size_t cols = rows.size() / kTileRows;
  for (size_t start = 0; start < cols; start += kBlockCols) {
    Q8Block& block = reinterpret_cast<Q8Block*>(tile)[start / kBlockCols];
    for (int row = 0; row < kTileRows; ++row) {
      const auto values = rows.subspan(row * cols + start, kBlockCols);
      const auto [low, high] = std::ranges::minmax(values);
      block.biases[row] = float_to_half(low);
      const float bias = half_to_float(block.biases[row]);
      // The next f16 up, so that the top code still reaches `high` when the scale is subnormal.
      block.scales[row] = float_to_half(std::max(high - bias, 0.0F) / 255) + 1;
      const float inverse = 1 / half_to_float(block.scales[row]);
      for (int col = 0; col < kBlockCols; ++col) {
        const float code = std::clamp((values[col] - bias) * inverse + 0.5F, 0.0F, 255.0F);
        block.codes[col / 4][row][col % 4] = static_cast<uint8_t>(code);
      }
    }
  }
}

void encode_f16_tile(std::span<const float> rows, std::byte* tile) {
  const size_t cols = rows.size() / kTileRows;
  auto* out = reinterpret_cast<uint16_t*>(tile);
  for (int row = 0; row < kTileRows; ++row) {
    for (size_t col = 0; col < cols; ++col) out[col * kTileRows + row] = float_to_half(rows[row * cols + col]);
  }
}

}  // namespace coppice
