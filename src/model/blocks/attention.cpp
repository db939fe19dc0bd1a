#include "model/blocks/attention.h"

namespace coppice {

AttentionMixer::AttentionMixer(Backend& backend, PagePool& pool, const ModelSpec& model, int layer,
                               WeightLoader& weights, const std::string& prefix)
    : backend_(backend),
      pool_(pool),
      layer_(layer),
      spec_(model.layers[layer].attention),
      shape_{spec_.kv_heads, spec_.head_dim},
      rope_pairs_(static_cast<int>(model.ropes[spec_.rope].size())),
      epsilon_(model.norm_epsilon),
      norm_(weights.vector(prefix + "norm", model.width)),
      query_(weights.matrix(prefix + "query", spec_.heads * spec_.head_dim, model.width, spec_.bias)),
      key_(weights.matrix(prefix + "key", spec_.kv_heads * spec_.head_dim, model.width, spec_.bias)),
      value_(weights.matrix(prefix + "value", spec_.kv_heads * spec_.head_dim, model.width, spec_.bias)),
      out_(weights.matrix(prefix + "out", model.width, spec_.heads * spec_.head_dim, spec_.bias)) {}

std::unique_ptr<MixerState> AttentionMixer::new_state() const {
  return std::make_unique<KvCache>(backend_, pool_, shape_);
}

size_t AttentionMixer::state_bytes(int tokens) const {
  return backend_.kv_page_bytes(shape_) * ceil_div(tokens, kPageSlots);
}

void AttentionMixer::forward(const Chunk& chunk, BlockScratch& scratch) const {
  const size_t query_width = query_.layout.rows;
  const size_t kv_width = key_.layout.rows;
  const auto queries = scratch[0].reserve(backend_, chunk.rows * query_width);
  const auto keys = scratch[1].reserve(backend_, chunk.rows * kv_width);
  const auto values = scratch[2].reserve(backend_, chunk.rows * kv_width);
  const auto mixed = scratch[3].reserve(backend_, chunk.rows * query_width);

  backend_.project({chunk.residual, chunk.rows, norm_, epsilon_},
                   std::array{Projection{&query_, queries}, Projection{&key_, keys}, Projection{&value_, values}});
  for (const Segment& segment : chunk.segments) {
    const size_t row = segment.first_row;
    backend_.attend({.rows = segment.rows,
                     .slots = segment.slots,
                     .heads = spec_.heads,
                     .scale = spec_.scale,
                     .rope_pairs = rope_pairs_,
                     .places = chunk.places + row,
                     .turns = chunk.turns[spec_.rope] + row * 2 * rope_pairs_,
                     .queries = queries + row * query_width,
                     .keys = keys + row * kv_width,
                     .values = values + row * kv_width,
                     .cache = static_cast<const KvCache&>(*segment.states[layer_]).pages(),
                     .out = mixed + row * query_width});
  }
  backend_.project({mixed, chunk.rows, {}, 0}, std::array{Projection{&out_, chunk.residual, true}});
}

}  // namespace coppice
