#include "vision/tower_pass.h"

#include <fmt/core.h>

#include "vision/patch_embedder.h"
#include "vision/patch_merger.h"
#include "vision/resize.h"

namespace coppice {

TowerPass::TowerPass(const Tower& tower, Backend& backend, Pixels pixels, const PictureLayout& layout,
                     const std::function<bool()>* cancelled)
    : tower_(tower),
      backend_(backend),
      tiles_(layout.tiles()),
      grid_{.height = layout.tokens.height * tower.spec().merge,
            .columns = layout.tokens.width * tower.spec().merge,
            .merge = tower.spec().merge,
            .axes = tower.spec().axes},
      pages_(backend),
      cancelled_(cancelled) {
  patches_.resize(grid_.count());
  residual_.reserve(backend, tiles_ * patches_.size() * tower.stack().width);
  PatchEmbedder embedder(tower, backend);
  const PictureSize size = layout.tile;
  const int across = pixels.size.width / size.width;
  for (int tile = 0; tile + 1 < tiles_; ++tile)
    embedder.embed(pixels, tile / across * size.height, tile % across * size.width, size, rows_of(tile));
  embedder.embed(resize_picture(std::move(pixels), size, tower.spec().resampling), 0, 0, size, rows_of(tiles_ - 1));
  backend.wait();
}

void TowerPass::load_layer(int layer) {
  backend_.wait();
  layer_.reset();
  weights_ = {};
  WeightLoader loader(backend_, tower_.file(), fmt::format("layers.{}.", layer));
  const Layer& loaded = layer_.emplace(BlockParts{backend_, pages_, tower_.stack(), layer, loader});
  weights_ = loader.finish();
  if (sequence_) return;
  Sequence::States states;
  states.push_back(loaded.mixer().new_state());
  item_ = {.sequence = &sequence_.emplace(std::move(states)), .prompt = patches_, .pictures = {&grid_, 1}};
  rows_.emplace(backend_, tower_.stack()).lay_out({&item_, 1}, cancelled_);
}

bool TowerPass::advance() {
  if (step_ == tiles_ * std::ssize(tower_.stack().layers)) return false;
  if (step_ % tiles_ == 0) load_layer(step_ / tiles_);
  layer_.value().forward(rows_.value(), 0, rows_of(step_++ % tiles_), scratch_);
  return true;
}

std::vector<float> TowerPass::finish() {
  backend_.wait();
  layer_.reset();
  weights_ = {};
  scratch_ = {};
  sequence_.reset();
  pages_.trim();
  const int square = grid_.merge * grid_.merge;
  return merge_patches(tower_, backend_, residual_.data(), tiles_ * grid_.count() / square);
}

}  // namespace coppice
