#include "model/blocks/feed_forward.h"

namespace coppice {

FeedForward::FeedForward(Backend& backend, const ModelSpec& model, const FeedForwardSpec& spec, WeightLoader& weights,
                         const std::string& prefix)
    : backend_(backend),
      epsilon_(model.norm_epsilon),
      norm_(weights.vector(prefix + "norm", model.width)),
      gate_(weights.matrix(prefix + "gate", spec.width, model.width, spec.bias)),
      up_(weights.matrix(prefix + "up", spec.width, model.width, spec.bias)),
      down_(weights.matrix(prefix + "down", model.width, spec.width, spec.bias)) {
  if (gate_.layout != up_.layout) weights.reject(prefix + "gate", "is not stored as its up projection is");
}

void FeedForward::forward(const Chunk& chunk, BlockScratch& scratch) const {
  const auto hidden = scratch[0].reserve(backend_, static_cast<size_t>(chunk.rows) * up_.layout.rows);
  backend_.project_gated({chunk.residual, chunk.rows, norm_, epsilon_}, gate_, up_, hidden);
  backend_.project({hidden, chunk.rows, {}, 0}, std::array{Projection{&down_, chunk.residual, true}});
}

}  // namespace coppice
