#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace coppice {

// What an error in a row of weights costs its output, in a form that lets later columns make up for earlier ones.
// Columns are rotated, and their groups reordered. For a row's errors e, the cost is the sum over j of
//   weights[j] * (e[j] + sum over i > j of e[i] * feedback(i, j))^2
// so columns are rounded from the last to the first, and the groups that matter most come last.
struct ErrorCost {
  int size = 0;
  std::vector<int> groups;  // For each place, which group of the matrix stands there.
  std::vector<float> weights;
  std::vector<float> factor;  // Column-major; only what is below the diagonal counts.

  const float* feedback(int i, int j) const { return &factor[static_cast<size_t>(j) * size + i]; }
};

// The second moments of the rows that a matrix is applied to.
class InputStatistics {
 public:
  explicit InputStatistics(int cols);

  // With `norm`, the row is first RMS-normalised and multiplied by it. Throws kCorrupt if it is not finite.
  void add(std::span<const float> row, std::span<const float> norm = {});

  // `signs` is the matrix's rotation.
  ErrorCost into_cost(uint64_t signs) &&;

 private:
  float& sum(int row, int col) { return sums_[static_cast<size_t>(col) * size_ + row]; }
  void flush();
  void shrink();
  void rotate_sums(uint64_t signs);
  std::vector<int> sort_groups();

  int size_;  // The columns, padded to whole blocks.
  int64_t count_ = 0;
  std::vector<float> waiting_;  // Rows not yet in the sums.
  std::vector<float> sums_;     // Column-major, in the upper triangle.
};

}  // namespace coppice
