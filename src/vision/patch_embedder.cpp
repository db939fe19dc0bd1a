#include "vision/patch_embedder.h"

#include <fmt/core.h>

#include "model/picture_rows.h"

namespace coppice {
namespace {

// A patch's position is a weighted sum of some rows of the table.
struct PositionTerm {
  TokenId row;
  float weight;
};

int position_terms(const TowerSpec& spec, PictureSize patches) {
  if (spec.positions != PatchPositions::kGrid) return 2;
  return patches == PictureSize{spec.position_count, spec.position_count} ? 1 : 4;
}

PositionTerm position_term(const TowerSpec& spec, PictureSize patches, GridPlace place, int term) {
  const int count = spec.position_count;
  const int along = std::min(term == 0 ? place.x : place.y, count - 1);
  if (spec.positions == PatchPositions::kAxes) return {term * count + along, 1};
  if (spec.positions == PatchPositions::kPairedAxes) return {2 * along + term, 1};
  // The grid's corners lie on those of the picture.
  const auto neighbour = [&](int index, int size, bool is_next) {
    const double at = size == 1 ? 0 : 1.0 * index * (count - 1) / (size - 1);
    const int before = static_cast<int>(at);
    return PositionTerm{std::min(before + (is_next ? 1 : 0), count - 1),
                        static_cast<float>(is_next ? at - before : 1 + before - at)};
  };
  const PositionTerm y = neighbour(place.y, patches.height, term / 2 == 1);
  const PositionTerm x = neighbour(place.x, patches.width, term % 2 == 1);
  return {y.row * count + x.row, y.weight * x.weight};
}

}  // namespace

PatchEmbedder::PatchEmbedder(const Tower& tower, Backend& backend)
    : spec_(tower.spec()), backend_(backend), width_(tower.stack().width) {
  WeightLoader loader(backend, tower.file(), "in.");
  for (int index = 0; index < spec_.patch_matrices; ++index)
    matrices_.push_back(
        loader.matrix(fmt::format("in.patch{}", index), width_, spec_.patch_values(), index == 0 && spec_.patch_bias));
  if (spec_.patch_norms) {
    const float epsilon = tower.stack().norm_epsilon;
    pixel_norm_ = {backend, loader, "in.pixel_norm", spec_.patch_values(), NormKind::kLayer, epsilon};
    patch_norm_ = {backend, loader, "in.patch_norm", width_, NormKind::kLayer, epsilon};
    position_norm_ = {backend, loader, "in.position_norm", width_, NormKind::kLayer, epsilon};
  }
  weights_ = loader.finish();
  WeightLoader table(backend, tower.file(), "positions");
  positions_ = table.matrix("positions", spec_.position_rows(), width_);
  table_weights_ = table.finish();
  for (size_t channel = 0; channel < levels_.size(); ++channel) {
    for (int byte = 0; float& level : levels_.at(channel))
      level = (static_cast<float>(byte++) / 255 - spec_.mean.at(channel)) / spec_.deviation.at(channel);
  }
}

// A picture is a video whose frames are all the same.
void PatchEmbedder::read_patch(const Pixels& pixels, int top, int left, float* out) const {
  const int area = spec_.patch * spec_.patch;
  for (int place = 0; place < spec_.frames * area; ++place) {
    const uint8_t* pixel = pixels.at(top + place % area / spec_.patch, left + place % spec_.patch);
    for (int channel = 0; channel < Pixels::kChannels; ++channel) {
      const int index =
          spec_.channels_first ? channel * spec_.frames * area + place : place * Pixels::kChannels + channel;
      out[index] = levels_[channel][pixel[channel]];
    }
  }
}

void PatchEmbedder::add_positions(PictureSize patches, int first, int count, DevicePtr<float> out) {
  const size_t size = static_cast<size_t>(count) * width_;
  const auto looked_up = looked_up_.reserve(backend_, size);
  std::vector<float> sums(size);
  for (int term = 0; term < position_terms(spec_, patches); ++term) {
    std::vector<TokenId> ids;
    std::vector<float> weights;
    for (int patch = first; patch < first + count; ++patch) {
      const auto [row, weight] = position_term(spec_, patches, grid_place(patch, patches.width, spec_.merge), term);
      ids.push_back(row);
      weights.push_back(weight);
    }
    backend_.embed(positions_, ids_.assign(backend_, ids), count, 1, looked_up);
    const std::span<const float> rows = backend_.view(looked_up, size);
    for (size_t row = 0, at = 0; row < weights.size(); ++row) {
      for (int column = 0; column < width_; ++column, ++at) sums[at] += weights[row] * rows[at];
    }
  }
  backend_.sum_rows({{looked_up_.assign(backend_, sums), count}, width_, out});
}

void PatchEmbedder::embed(const Pixels& pixels, int top, int left, PictureSize tile, DevicePtr<float> out) {
  const PictureSize patches{tile.width / spec_.patch, tile.height / spec_.patch};
  const size_t patch_values = spec_.patch_values();
  std::vector<float> values;
  for (int first = 0, total = patches.width * patches.height; first < total; first += backend_.chunk_rows()) {
    const int count = std::min(backend_.chunk_rows(), total - first);
    values.resize(count * patch_values);
    backend_.on_threads(count, [&](int row, int /*thread*/) {
      const auto [y, x] = grid_place(first + row, patches.width, spec_.merge);
      read_patch(pixels, top + y * spec_.patch, left + x * spec_.patch, &values[row * patch_values]);
    });
    const auto input = values_.assign(backend_, values);
    const auto rows = out + static_cast<size_t>(first) * width_;
    if (spec_.patch_norms) pixel_norm_.apply(input, count);
    for (const Matrix& matrix : matrices_)
      backend_.project({input, count}, std::array{Projection{&matrix, rows, &matrix != matrices_.data()}});
    if (spec_.patch_norms) patch_norm_.apply(rows, count);
    add_positions(patches, first, count, rows);
    if (spec_.patch_norms) position_norm_.apply(rows, count);
  }
}

}  // namespace coppice
