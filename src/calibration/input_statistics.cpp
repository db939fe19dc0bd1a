#include "calibration/input_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "calibration/linear_algebra.h"
#include "format/rotation.h"
#include "format/tiles.h"

namespace coppice {
namespace {

constexpr int kRowsPerUpdate = 512;

}  // namespace

InputStatistics::InputStatistics(int cols)
    : size_(round_up(cols, kBlockCols)), sums_(static_cast<size_t>(size_) * size_) {}

// Every row is scaled to the same length. A text's first token can be a thousand times the size of the others, and
// would otherwise be all that the sums describe.
void InputStatistics::add(std::span<const float> row, std::span<const float> norm) {
  waiting_.resize(waiting_.size() + size_);
  const std::span<float> added = std::span(waiting_).last(size_);
  double squares = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    added[i] = norm.empty() ? row[i] : row[i] * norm[i];
    squares += double{added[i]} * added[i];
  }
  if (!std::isfinite(squares)) fail(ErrorKind::kCorrupt, "the model's activations are not finite");
  const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
  for (float& value : added) value = static_cast<float>(value * scale);
  if (++count_ % kRowsPerUpdate == 0) flush();
}

void InputStatistics::flush() {
  add_outer_products(waiting_.data(), static_cast<int>(waiting_.size() / size_), size_, sums_.data());
  waiting_.clear();
}

// Few rows show correlations that other text does not have. Raising the diagonal discounts them, the more so the fewer
// rows there are for each column; raising it evenly as well allows for channels that this text never used.
void InputStatistics::shrink() {
  const float scarcity = static_cast<float>(size_) / static_cast<float>(std::max<int64_t>(count_, 1));
  const float own = 0.02F + 0.7F * scarcity;
  std::vector<float> diagonal(size_);
  for (int i = 0; i < size_; ++i) diagonal[i] = sum(i, i);
  const float mean = std::reduce(diagonal.begin(), diagonal.end()) / static_cast<float>(size_);
  const float even = mean > 0 ? mean * (0.02F + 0.1F * scarcity) : 1;
  for (int i = 0; i < size_; ++i) sum(i, i) += own * diagonal[i] + even;
}

// Leaves the blocks on the diagonal whole.
void InputStatistics::rotate_sums(uint64_t signs) {
  std::array<float, kBlockCols * kBlockCols> block{};
  std::array<float, kBlockCols * kBlockCols> turned{};
  for (int left = 0; left < size_; left += kBlockCols) {
    for (int top = 0; top <= left; top += kBlockCols) {
      for (int col = 0; col < kBlockCols; ++col) {
        for (int row = 0; row < kBlockCols; ++row) {
          block[row * kBlockCols + col] = sum(std::min(top + row, left + col), std::max(top + row, left + col));
        }
      }
      rotate(block, signs);
      for (int i = 0; i < kBlockCols * kBlockCols; ++i) turned[i] = block[i % kBlockCols * kBlockCols + i / kBlockCols];
      rotate(turned, signs);
      for (int col = 0; col < kBlockCols; ++col) {
        std::copy_n(&turned[col * kBlockCols], kBlockCols, &sum(top, left + col));
      }
    }
  }
}

// Copies the sums to the lower triangle, with their groups in order of rising energy.
std::vector<int> InputStatistics::sort_groups() {
  std::vector<int> groups(size_ / kGroupCols);
  std::iota(groups.begin(), groups.end(), 0);
  std::vector<float> energies(groups.size());
  std::vector<float> diagonal(size_);
  for (int i = 0; i < size_; ++i) energies[i / kGroupCols] += diagonal[i] = sum(i, i);
  std::ranges::stable_sort(groups, {}, [&](int group) { return energies[group]; });

  const auto source = [&](int place) { return groups[place / kGroupCols] * kGroupCols + place % kGroupCols; };
  for (int left = 0; left < size_; left += kGroupCols) {
    for (int top = left; top < size_; top += kGroupCols) {
      for (int col = left; col < left + kGroupCols; ++col) {
        for (int row = std::max(top, col + 1); row < top + kGroupCols; ++row) {
          sum(row, col) = sum(std::min(source(row), source(col)), std::max(source(row), source(col)));
        }
      }
    }
  }
  for (int i = 0; i < size_; ++i) sum(i, i) = diagonal[source(i)];
  return groups;
}

ErrorCost InputStatistics::into_cost(uint64_t signs) && {
  flush();
  waiting_ = std::vector<float>();
  shrink();
  rotate_sums(signs);
  ErrorCost cost{size_, sort_groups(), std::vector<float>(size_), {}};
  if (!factor_cholesky(sums_.data(), size_)) {
    fail(ErrorKind::kCorrupt, "the statistics of the model's activations cannot be factored");
  }
  for (int col = 0; col < size_; ++col) {
    const float pivot = sum(col, col);
    cost.weights[col] = pivot * pivot;
    for (float& value : std::span(&sum(col, col), size_ - col)) value /= pivot;
  }
  cost.factor = std::move(sums_);
  return cost;
}

}  // namespace coppice
