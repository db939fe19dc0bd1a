#include "model/blocks/layer_embedding.h"

#include <cmath>
#include <numbers>

#include "format/checked_reads.h"
#include "model/tensors.h"

namespace coppice {
namespace {

// An input is the sum of two parts, each with this weight.
constexpr float kInputPartWeight = 1 / std::numbers::sqrt2_v<float>;

}  // namespace

LayerEmbedding::LayerEmbedding(Backend& backend, const ModelSpec& model, LayerRange layers, const PackedFile& file,
                               WeightLoader& weights)
    : backend_(backend),
      model_(model),
      layers_(layers),
      size_(model.layer_embedding),
      file_(file.shared_file()),
      table_(file.entry(kLayerEmbeddingEntry)),
      table_layout_(table_.matrix.value_or(MatrixLayout{})),
      norm_(weights.vector("layer_embedding_norm", size_)) {
  if (table_layout_.rows != model.vocab || table_layout_.cols != size_ * std::ssize(model.layers)) {
    weights.reject(table_.name, "does not have an input for each token and layer");
  }
  for (int layer = layers.first; layer < layers.end; ++layer) {
    const std::string prefix = "layers." + std::to_string(layer) + ".";
    blocks_.push_back({weights.matrix(prefix + "embedding.in", size_, model.width),
                       weights.matrix(prefix + "embedding.gate", size_, model.width),
                       weights.matrix(prefix + "embedding.out", model.width, size_),
                       weights.vector(prefix + "embedding.post_norm", model.width),
                       model.layers[layer].scaled ? weights.vector(prefix + "scale", 1) : DevicePtr<const float>{}});
  }
}

std::vector<float> LayerEmbedding::read_table_rows(const PassRows& rows) const {
  const size_t count = rows.count();
  const size_t size = size_;
  const float scale = std::sqrt(static_cast<float>(size)) * kInputPartWeight;
  std::vector<float> inputs(count * size * blocks_.size());
  std::vector<std::byte> tile(table_layout_.tile_bytes());
  std::vector<float> values(table_layout_.cols);
  for (size_t row = 0; row < count; ++row) {
    rows.check_cancelled();
    const TokenId token = rows.tokens()[row];
    read_checked(*file_, table_, token / kTileRows * tile.size(), tile);
    unpack_row(table_layout_, tile.data(), token % kTileRows, values);
    for (size_t layer = 0; layer < blocks_.size(); ++layer) {
      for (size_t i = 0; i < size; ++i)
        inputs[(layer * count + row) * size + i] = values[(layers_.first + layer) * size + i] * scale;
    }
  }
  return inputs;
}

void LayerEmbedding::make_inputs(const PassRows& rows, DevicePtr<const float> embedded, GrowingArray<float>& inputs,
                                 Activations& scratch) const {
  const auto all = inputs.assign(backend_, read_table_rows(rows));
  const float scale = 1 / std::sqrt(static_cast<float>(model_.width));
  for (int first = 0; first < rows.count(); first += rows.chunk_rows()) {
    const int count = std::min(rows.chunk_rows(), rows.count() - first);
    const auto projected = scratch.projected.reserve(backend_, static_cast<size_t>(count) * size_);
    for (size_t layer = 0; layer < blocks_.size(); ++layer) {
      backend_.project({embedded + static_cast<size_t>(first) * model_.width, count},
                       std::array{Projection{&blocks_[layer].in, projected, false, scale}});
      backend_.sum_rows({{projected, count, norm_, model_.norm_epsilon},
                         size_,
                         all + (layer * rows.count() + first) * size_,
                         true,
                         kInputPartWeight});
    }
  }
}

void LayerEmbedding::finish_layer(int layer, const PassRows& rows, DevicePtr<const float> inputs,
                                  DevicePtr<float> residual, Activations& scratch) const {
  layer -= layers_.first;
  const Block& block = blocks_[layer];
  const size_t size = size_;
  const size_t width = model_.width;
  for (int first = 0; first < rows.count(); first += rows.chunk_rows()) {
    const int count = std::min(rows.chunk_rows(), rows.count() - first);
    const auto chunk = residual + first * width;
    const auto result = scratch.projected.reserve(backend_, count * width);
    const auto hidden = scratch.gates.reserve(backend_, count * size);
    backend_.project({chunk, count}, std::array{Projection{&block.gate, hidden}});
    backend_.map_rows({.values = hidden,
                       .rows = count,
                       .width = size_,
                       .out = hidden,
                       .curve = Curve::kGelu,
                       .factors = inputs + (static_cast<size_t>(layer) * rows.count() + first) * size});
    backend_.project({hidden, count}, std::array{Projection{&block.out, result}});
    backend_.sum_rows({.input = {result, count, block.post_norm, model_.norm_epsilon},
                       .width = model_.width,
                       .out = chunk,
                       .out_scale = block.scale});
  }
}

}  // namespace coppice
