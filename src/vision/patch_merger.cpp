#include "vision/patch_merger.h"

#include <cmath>
#include <numeric>

#include "model/blocks/norm.h"

namespace coppice {
namespace {

// Averages each square, and normalises that.
class PatchPooler {
 public:
  explicit PatchPooler(const Tower& tower)
      : width_(tower.stack().width),
        square_(tower.spec().merge * tower.spec().merge),
        mean_(width_, 0),
        scale_(width_, 1) {
    if (!tower.spec().standardizes) return;
    mean_ = read_vector(tower.file(), "pool.mean", width_);
    scale_ = read_vector(tower.file(), "pool.scale", width_);
  }

  std::vector<float> pool(std::span<const float> patches) const {
    constexpr double kEpsilon = 1e-6;
    const float growth = std::sqrt(static_cast<float>(width_)) / static_cast<float>(square_);
    std::vector<float> rows(patches.size() / square_);
    for (size_t first = 0; first < rows.size(); first += width_) {
      const std::span row(&rows[first], width_);
      for (size_t patch = 0; patch < square_; ++patch)
        std::ranges::transform(row, patches.subspan(first * square_ + patch * width_), row.begin(), std::plus());
      for (size_t i = 0; i < width_; ++i) row[i] = (row[i] * growth - mean_[i]) * scale_[i];
      const double mean_square =
          std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / static_cast<double>(width_);
      for (float& value : row) value /= static_cast<float>(std::sqrt(mean_square + kEpsilon));
    }
    return rows;
  }

 private:
  size_t width_;
  size_t square_;
  std::vector<float> mean_;
  std::vector<float> scale_;
};

}  // namespace

std::vector<float> merge_patches(const Tower& tower, Backend& backend, DevicePtr<float> patches, int tokens) {
  const TowerSpec& spec = tower.spec();
  const int square = spec.merge * spec.merge;
  const size_t square_values = static_cast<size_t>(square) * tower.stack().width;
  const int merged = spec.merged_width(tower.stack().width);
  WeightLoader loader(backend, tower.file(), "out.");
  const Norm norm = spec.pools ? Norm() : Norm(backend, loader, "out.norm", tower.stack());
  const Matrix hidden = spec.has_hidden_rows ? loader.matrix("out.hidden", merged, merged, true) : Matrix{};
  const Matrix projection = loader.matrix("out.projection", spec.out_width, merged, spec.has_hidden_rows);
  const Weights weights = loader.finish();
  const PatchPooler pooler(tower);

  std::vector<float> result;
  result.reserve(static_cast<size_t>(tokens) * spec.out_width);
  GrowingArray<float> pooled;
  GrowingArray<float> hidden_rows;
  GrowingArray<float> projected;
  for (int first = 0; first < tokens; first += backend.chunk_rows()) {
    const int count = std::min(backend.chunk_rows(), tokens - first);
    DevicePtr<float> rows = patches + first * square_values;
    if (spec.pools) {
      rows = pooled.assign(backend, pooler.pool(backend.view(rows, count * square_values)));
    } else {
      norm.apply(rows, count * square);
    }
    if (spec.has_hidden_rows) {
      const auto out = hidden_rows.reserve(backend, static_cast<size_t>(count) * merged);
      backend.project({rows, count}, std::array{Projection{&hidden, out}});
      backend.map_rows({.values = out, .rows = count, .width = merged, .out = out, .curve = Curve::kExactGelu});
      rows = out;
    }
    const size_t size = static_cast<size_t>(count) * spec.out_width;
    backend.project({rows, count}, std::array{Projection{&projection, projected.reserve(backend, size)}});
    std::ranges::copy(backend.view(projected.data(), size), std::back_inserter(result));
  }
  return result;
}

}  // namespace coppice
