#include "model/model.h"

#include <algorithm>
#include <utility>

namespace coppice {

Pass::Pass(const Model& model) : rows(model.backend(), model.spec()) {}

Model::Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options)
    : backend_(backend),
      spec_(std::move(spec)),
      footprint_(backend, spec_, options.kv_type),
      own_pages_(backend),
      pages_(options.pages != nullptr ? *options.pages : own_pages_),
      pass_(*this) {
  if (options.streaming)
    experts_ = std::make_unique<ExpertCache>(backend, checked_expert_reads(file), *options.streaming);
  WeightLoader weights(backend, file, {}, !experts_);
  embedding_ = weights.matrix("embedding", spec_.vocab, spec_.width);
  if (spec_.layer_embedding > 0) layer_embedding_.emplace(backend, spec_, file, weights);
  layers_.reserve(spec_.layers.size());
  for (int i = 0; i < std::ssize(spec_.layers); ++i) {
    layers_.emplace_back(
        BlockParts{backend, pages_, spec_, i, weights, options.kv_type, experts_.get(), options.route_override});
  }
  norm_ = weights.vector("norm", spec_.width);
  head_ = spec_.tied_head ? embedding_ : weights.matrix("head", spec_.vocab, spec_.width);
  weights_ = weights.finish();
}

WeightTraffic Model::traffic() const {
  WeightTraffic traffic = expert_traffic_of(layers_);
  traffic.shared =
      weight_bytes() - (experts_ ? 0 : traffic.all_experts) - (spec_.tied_head ? 0 : embedding_.layout.bytes());
  return traffic;
}

PassResult Model::forward(std::span<const PassItem> items, const PassOptions& options) {
  begin(pass_, items, options);
  while (run_layer(pass_)) continue;
  return finish(pass_);
}

void Model::begin(Pass& pass, std::span<const PassItem> items, const PassOptions& options) {
  if (experts_) experts_->begin_pass();
  pass.rows.lay_out(items, options.cancelled);
  pass.options = options;
  pass.layer = 0;
  pass.expert_bytes = 0;
  const size_t values = static_cast<size_t>(pass.rows.count()) * spec_.width;
  pass.taps.reserve(backend_, options.features.taps.size() * values);
  embed(pass.tokens.assign(backend_, pass.rows.tokens()), pass.rows.count(), pass.residual.reserve(backend_, values));
  if (layer_embedding_) layer_embedding_->make_inputs(pass.rows, pass.residual.data(), pass.layer_inputs, scratch_);
}

bool Model::run_layer(Pass& pass) {
  if (experts_ && pass.rows.has_prompt()) experts_->begin_pass();  // Another pass may have come between.
  const int layer = pass.layer;
  Layer* next = layer + 1 < std::ssize(layers_) ? &layers_[layer + 1] : nullptr;
  pass.expert_bytes += layers_[layer].forward(pass.rows, layer, pass.residual.data(), scratch_, next);
  if (layer_embedding_) {
    layer_embedding_->finish_layer(layer, pass.rows, pass.layer_inputs.data(), pass.residual.data(), scratch_);
  }
  const auto taps = pass.options.features.taps;
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    if (taps[tap] != layer) continue;
    backend_.sum_rows({.input = {pass.residual.data(), pass.rows.count()},
                       .width = spec_.width,
                       .out = pass.taps.data() + tap * spec_.width,
                       .accumulate = false,
                       .out_gap = static_cast<int>(taps.size() - 1) * spec_.width});
  }
  pass.layer += 1;
  return next != nullptr;
}

PassResult Model::finish(Pass& pass) {
  size_t rows = 0;
  for (const PassItem& item : pass.rows.items()) rows += item.logit_rows;
  const auto logits = rows > 0 ? run_head(pass, rows) : DevicePtr<const float>{};
  const auto hidden = pass.options.features.hidden ? pass.residual.data() : DevicePtr<float>{};
  if (hidden) backend_.sum_rows({{hidden, pass.rows.count(), norm_, spec_.norm_epsilon}, spec_.width, hidden, false});
  const auto viewed =
      logits && pass.options.views_logits ? backend_.view(logits, rows * spec_.vocab) : std::span<const float>();
  pass.rows.keep_prompts();
  return {viewed, logits, pass.taps.data(), hidden, pass.expert_bytes};
}

int Model::prefill_rows(const Backend& backend, const Features& features) {
  return std::max((features.taps.empty() ? 8 : 1) * Chunk::kMaxRows, backend.chunk_rows());
}

int64_t Model::most_prompt_rows(int tokens, const Features& features) const {
  if (!experts_) return prefill_rows(backend_, features);
  const uint64_t needed = footprint_.state_bytes(tokens) + footprint_.chunk_bytes() + footprint_.logit_bytes();
  const int64_t spare = experts_->lendable_bytes() - static_cast<int64_t>(needed);
  return std::max<int64_t>(spare / static_cast<int64_t>(footprint_.row_bytes(features.taps.size())), Chunk::kMaxRows);
}

void Model::release_scratch() {
  if (!experts_) return;
  scratch_ = {};
  pages_.trim();
}

DevicePtr<const float> Model::run_head(const Pass& pass, size_t rows) {
  const auto gathered = gather_logit_rows(backend_, pass.rows.items(), pass.residual.data(), spec_.width, scratch_[0]);
  const auto logits = logits_.reserve(backend_, rows * spec_.vocab);
  backend_.project({gathered, static_cast<int>(rows), norm_, spec_.norm_epsilon},
                   std::array{Projection{&head_, logits, false, spec_.logit_scale, spec_.logit_cap}});
  return logits;
}

}  // namespace coppice
