#include "calibration/feedback_quantizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "calibration/linear_algebra.h"
#include "format/quad.h"
#include "format/rotation.h"
#include "format/tiles.h"

namespace coppice {
namespace {

constexpr int kPanelCols = 4 * kGroupCols;  // Feedback from outside a panel is one large product.
constexpr float kStepHeadroom = 1.3F;       // Feedback can widen a group after its row's scale is fixed.

// One column of a tile. Its four sums are independent, which hides the latency of each.
constexpr int kTileQuads = kTileRows / kQuadRows;
using TileColumn = std::array<Quad, kTileQuads>;
using TileGroup = std::array<TileColumn, kGroupCols>;

// Adds the feedback that column `col` gets from the later columns of its group, which starts at `first`.
TileColumn with_group_feedback(TileColumn sums, const TileGroup& errors, const ErrorCost& cost, int first, int col) {
  const float* feedback = cost.feedback(first, first + col);
  for (int i = kGroupCols - 1; i > col; --i) {
    for (int q = 0; q < kTileQuads; ++q) sums[q] += errors[i][q] * feedback[i];
  }
  return sums;
}

// A group of a tile, rounded to one choice of stored scales and zero points.
struct GroupRounding {
  TileColumn scale{};
  TileColumn zero{};
  TileColumn cost{};
  TileGroup codes{};

  void round(const TileGroup& ideal, const TileColumn& unit, const ErrorCost& costs, int first) {
    TileColumn step;
    TileColumn inverse;
    for (int q = 0; q < kTileQuads; ++q) inverse[q] = reciprocal(step[q] = scale[q] * unit[q]);
    cost = {};
    TileGroup errors;
    for (int col = kGroupCols - 1; col >= 0; --col) {
      const TileColumn target = with_group_feedback(ideal[col], errors, costs, first, col);
      for (int q = 0; q < kTileQuads; ++q) {
        codes[col][q] = nearest_code<Q4Block>(target[q], inverse[q], zero[q]);
        const Quad stored = (codes[col][q] - zero[q] / 8) * step[q];
        errors[col][q] = ideal[col][q] - stored;
        cost[q] += (target[q] - stored) * (target[q] - stored) * costs.weights[first + col];
      }
    }
  }

  void keep_better(const GroupRounding& other) {
    for (int q = 0; q < kTileQuads; ++q) {
      const auto better = other.cost[q] < cost[q];
      scale[q] = better ? other.scale[q] : scale[q];
      zero[q] = better ? other.zero[q] : zero[q];
      cost[q] = better ? other.cost[q] : cost[q];
    }
  }
};

// Tries levels whose ends lie a little inside or outside the group's range, each with its feedback.
GroupRounding best_group_rounding(const TileGroup& ideal, const TileColumn& unit, const ErrorCost& cost, int first) {
  TileColumn low{};  // A stored zero point lies among the codes, so the range includes zero.
  TileColumn high{};
  for (const TileColumn& column : ideal) {
    for (int q = 0; q < kTileQuads; ++q) {
      low[q] = lesser(low[q], column[q]);
      high[q] = greater(high[q], column[q]);
    }
  }
  constexpr std::array kInsets = {-0.2F, 0.1F, 0.4F, 0.7F};
  GroupRounding best;
  best.scale.fill(splat(255));
  best.cost.fill(splat(INFINITY));
  GroupRounding trial;
  for (const float low_inset : kInsets) {
    for (const float high_inset : kInsets) {
      for (int q = 0; q < kTileQuads; ++q) {
        const Quad full_step = (high[q] - low[q]) / 15;
        const Quad centre = (high[q] + low[q] + full_step * (low_inset - high_inset)) / 2;
        trial.scale[q] = round_within(full_step * (1 - (low_inset + high_inset) / 15) * reciprocal(unit[q]), 1, 255);
        trial.zero[q] = round_within((7.5F - centre * reciprocal(trial.scale[q] * unit[q])) * 8, 0, 127);
      }
      trial.round(ideal, unit, cost, first);
      best.keep_better(trial);
    }
  }
  best.round(ideal, unit, cost, first);
  return best;
}

// Some whole tiles of a matrix on their way to q4. Values are held column-major, in the cost's order of columns.
class FeedbackRounder {
 public:
  FeedbackRounder(const MatrixLayout& layout, const ErrorCost& cost, std::span<std::byte> tiles)
      : layout_(layout),
        cost_(cost),
        tiles_(tiles),
        rows_(static_cast<int>(tiles.size() / layout.tile_bytes()) * kTileRows),
        weights_(static_cast<size_t>(rows_) * cost.size),
        errors_(weights_.size()),
        units_(rows_) {
    std::ranges::fill(tiles, std::byte{0});
  }

  void take_tile(int first_row, std::span<const float> values) {
    std::vector<float> padded(static_cast<size_t>(kTileRows) * cost_.size);
    for (size_t row = 0; row < values.size() / layout_.cols; ++row) {
      std::ranges::copy(values.subspan(row * layout_.cols, layout_.cols), &padded[row * cost_.size]);
    }
    rotate(padded, layout_.rotation.value_or(0));
    for (int first = 0; first < cost_.size; first += kGroupCols) {
      for (int row = 0; row < kTileRows; ++row) {
        const std::span group(&padded[row * cost_.size + cost_.groups[first / kGroupCols] * kGroupCols], kGroupCols);
        const auto [low, high] = std::ranges::minmax(group);
        float& unit = units_[first_row + row];
        unit = std::max(unit, (std::max(high, 0.0F) - std::min(low, 0.0F)) * (kStepHeadroom / 15 / 255));
        for (int col = 0; col < kGroupCols; ++col) weights_[at(first_row + row, first + col)] = group[col];
      }
    }
    for (int row = 0; row < kTileRows; ++row) header(first_row)->row_scales[row] = units_[first_row + row] / 8;
  }

  void round_all() {
    for (int end = cost_.size; end > 0; end -= kPanelCols) {
      const int begin = std::max(end - kPanelCols, 0);
      gather_feedback(begin, end, cost_.size);
      for (int first = end - kGroupCols; first >= begin; first -= kGroupCols) {
        gather_feedback(first, first + kGroupCols, end);
        for (int row = 0; row < rows_; row += kTileRows) round_group(row, first);
      }
    }
  }

 private:
  size_t at(int row, int col) const { return static_cast<size_t>(col) * rows_ + row; }
  TileHeader* header(int row) { return reinterpret_cast<TileHeader*>(&tiles_[row / kTileRows * layout_.tile_bytes()]); }

  // Gives the columns from `begin` to `end` the feedback of the rounded ones from `end` to `last`.
  void gather_feedback(int begin, int end, int last) {
    if (end == last) return;
    add_product(rows_, end - begin, last - end, &errors_[at(0, end)], cost_.feedback(end, begin), cost_.size,
                &errors_[at(0, begin)]);
  }

  void round_group(int row, int first) {
    // The values that would make up for all the errors so far, if they need not be rounded themselves.
    TileGroup weights;
    TileGroup ideal;
    TileGroup errors;
    for (int col = kGroupCols - 1; col >= 0; --col) {
      TileColumn shift;
      std::memcpy(weights[col].data(), &weights_[at(row, first + col)], sizeof shift);
      std::memcpy(shift.data(), &errors_[at(row, first + col)], sizeof shift);
      shift = with_group_feedback(shift, errors, cost_, first, col);
      for (int q = 0; q < kTileQuads; ++q) {
        ideal[col][q] = weights[col][q] + shift[q];
        errors[col][q] = -shift[q];
      }
    }
    TileColumn unit;
    std::memcpy(unit.data(), &units_[row], sizeof unit);
    const GroupRounding best = best_group_rounding(ideal, unit, cost_, first);

    const int group = cost_.groups[first / kGroupCols];
    Q4Block& block = reinterpret_cast<Q4Block*>(header(row) + 1)[group / 2];
    for (int q = 0; q < kTileQuads; ++q) {
      QuadGroup codes;
      for (int col = 0; col < kGroupCols; ++col) {
        codes[col] = best.codes[col][q];
        const Quad error = weights[col][q] - (codes[col] - best.zero[q] / 8) * best.scale[q] * unit[q];
        std::memcpy(&errors_[at(row + q * kQuadRows, first + col)], &error, sizeof error);
      }
      put_quad_group(codes, best.scale[q], best.zero[q], block, group % 2, q * kQuadRows);
    }
  }

  const MatrixLayout& layout_;
  const ErrorCost& cost_;
  std::span<std::byte> tiles_;
  int rows_;
  std::vector<float> weights_;
  std::vector<float> errors_;  // A rounded column's errors; for any other, the feedback that it has gathered.
  std::vector<float> units_;   // Each row's step for a stored scale of 1.
};

}  // namespace

void pack_rows_with_feedback(const MatrixLayout& layout, const ErrorCost& cost, std::span<const float> values,
                             std::span<std::byte> tiles) {
  FeedbackRounder rounder(layout, cost, tiles);
  const size_t tile_values = static_cast<size_t>(kTileRows) * layout.cols;
  for (size_t first = 0; first < values.size(); first += tile_values) {
    rounder.take_tile(static_cast<int>(first / layout.cols),
                      values.subspan(first, std::min(tile_values, values.size() - first)));
  }
  rounder.round_all();
}

}  // namespace coppice
