#include "format/centred.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/half.h"
#include "format/tile_codes.h"

namespace coppice {
namespace {

// The share of a group's energy that rounding its values to BF16 can leave off the levels. Four bits leave 400 times
// more.
constexpr float kBf16Error = 0x1p-16F;

class LevelSet {
 public:
  template <class Block>
  explicit LevelSet(BlockType<Block> type) {
    for (int code = 0; code < 1 << Block::kBits; ++code) levels_.push_back(static_cast<float>(level_of(type, code)));
    for (size_t index = 0; index < nearest_.size(); ++index) {
      const auto distance = [&](float level) {
        return std::abs(2 * level + kZeroIndex - static_cast<float>(index) - 0.5F);
      };
      nearest_[index] = std::ranges::min_element(levels_, {}, distance) - levels_.begin();
    }
    peaks_ = levels_;
    std::ranges::sort(peaks_);
    peaks_.resize(Block::kBits == 4 ? 7 : 3);
  }

  int nearest_code(float level) const {
    return nearest_[static_cast<int>(std::clamp(2 * level + kZeroIndex, 0.0F, 2 * kZeroIndex - 1))];
  }

  struct Fit {
    float scale = 0;
    float error = 0;  // As a share of the group's energy.
  };

  // Puts the largest magnitude on each of the lowest levels in turn, and fits the scale by least squares.
  Fit fit(std::span<const float> group) const {
    float peak = 0;
    float energy = 0;
    for (const float value : group) {
      if (std::abs(value) > std::abs(peak)) peak = value;
      energy += value * value;
    }
    if (energy < 1e-30F) return {};
    Fit best{0, 1};
    for (const float peak_level : peaks_) {
      const float inverse = peak_level / peak;
      float products = 0;
      float squares = 0;
      for (const float value : group) {
        const float level = levels_[nearest_code(value * inverse)];
        products += level * value;
        squares += level * level;
      }
      const Fit tried{products / squares, 1 - products / squares * products / energy};
      if (tried.error < best.error) best = tried;
      if (best.error < kBf16Error) break;
    }
    return best;
  }

 private:
  // Levels are whole numbers, so all values between two multiples of a half have the same nearest one.
  static constexpr float kZeroIndex = 256;

  std::vector<float> levels_;  // By code.
  std::array<uint8_t, 512> nearest_{};
  std::vector<float> peaks_;
};

template <class Block>
const LevelSet& levels_of() {
  static const LevelSet levels(BlockType<Block>{});
  return levels;
}

// These store one row's scales, and change them to what was stored.
template <class Block>
void put_scales(Block& block, int row, std::span<float> scales, bool /*may_be_exact*/) {
  for (size_t group = 0; group < scales.size(); ++group) {
    block.scales[group][row] = float_to_half(scales[group]);
    scales[group] = half_to_float(block.scales[group][row]);
  }
}

// A K-quant's scales are all signed bytes times one f16. Returns that, or else the next f16 that reaches them all.
uint16_t common_factor(std::span<const float> scales, bool may_be_exact) {
  const float peak = std::ranges::max(scales, {}, [](float scale) { return std::abs(scale); });
  for (int multiple = -128; may_be_exact && multiple < 0; ++multiple) {
    const uint16_t bits = float_to_half(peak / static_cast<float>(multiple));
    const float factor = half_to_float(bits);
    const auto is_multiple = [&](float scale) {
      const float count = std::nearbyint(scale / factor);
      return count < 128 && count * factor == scale;
    };
    if (factor * static_cast<float>(multiple) != peak) continue;
    if (peak == 0 || std::ranges::all_of(scales, is_multiple)) return bits;
  }
  return float_to_half(std::abs(peak) / 127) + 1;
}

template <int Bits>
void put_scales(FactorBlock<Bits>& block, int row, std::span<float> scales, bool may_be_exact) {
  block.factors[row] = common_factor(scales, may_be_exact);
  const float factor = half_to_float(block.factors[row]);
  for (size_t group = 0; group < scales.size(); ++group) {
    const float count = factor == 0 ? 0 : std::nearbyint(scales[group] / factor);
    block.scales[row][group] = static_cast<int8_t>(count);
    scales[group] = factor * count;
  }
}

template <class Block>
void encode_on_levels(std::span<const float> rows, const KnownLevels& known, Block* blocks) {
  const LevelSet& levels = levels_of<Block>();
  const size_t cols = rows.size() / kTileRows;
  const bool is_known = !known.scales.empty();
  std::memset(blocks, 0, cols / kBlockCols * sizeof(Block));
  for (size_t start = 0; start < rows.size(); start += kBlockCols) {
    Block& block = blocks[start % cols / kBlockCols];
    const int row = static_cast<int>(start / cols);
    std::array<float, kBlockCols / Block::kGroup> scales{};
    for (size_t at = start; float& scale : scales) {
      scale = is_known ? known.scales[at / Block::kGroup] : levels.fit(rows.subspan(at, Block::kGroup)).scale;
      at += Block::kGroup;
    }
    put_scales(block, row, scales, is_known);
    for (int col = 0; const float scale : scales) {
      const float inverse = scale == 0 ? 0 : 1 / scale;
      for (const int end = col + Block::kGroup; col < end; ++col) {
        put_code(block, row, col, levels.nearest_code(rows[start + col] * inverse));
      }
    }
  }
}

}  // namespace

void encode_centred_tile(Encoding encoding, std::span<const float> rows, const KnownLevels& known, std::byte* tile) {
  visit_block_type(encoding, [&]<class Block>(BlockType<Block> type) {
    if constexpr (requires { level_of(type, 0); }) encode_on_levels(rows, known, reinterpret_cast<Block*>(tile));
  });
}

bool lies_on_q4s_levels(std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::abs(value) <= kMaxHalf; })) return false;
  int groups = 0;
  int on_levels = 0;
  for (size_t start = 0; start + kGroupCols <= values.size(); start += kGroupCols) {
    const LevelSet::Fit fit = levels_of<TableBlock<EvenLevels>>().fit(values.subspan(start, kGroupCols));
    if (fit.scale == 0) continue;
    ++groups;
    on_levels += fit.error < kBf16Error ? 1 : 0;
  }
  return 10 * on_levels > 9 * groups;
}

}  // namespace coppice
