#include "model/model.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

constexpr int kPrefillRows = 960;  // Bounds the residual, and the wait for a cancellation.

}  // namespace

Model::Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options)
    : backend_(backend), spec_(std::move(spec)), pages_(backend), rows_(backend, spec_) {
  WeightLoader weights(backend, file);
  embedding_ = weights.matrix("embedding", spec_.vocab, spec_.width);
  layers_.reserve(spec_.layers.size());
  for (int i = 0; i < std::ssize(spec_.layers); ++i) {
    layers_.emplace_back(BlockParts{backend, pages_, spec_, i, weights, options.kv_type});
  }
  norm_ = weights.vector("norm", spec_.width);
  head_ = spec_.tied_head ? embedding_ : weights.matrix("head", spec_.vocab, spec_.width);
  weights_ = weights.finish();
}

WeightTraffic Model::traffic() const {
  WeightTraffic traffic;
  for (size_t i = 0; i < layers_.size(); ++i) {
    traffic.row_experts += layers_[i].feed_forward().expert_bytes() * spec_.layers[i].routed.active;
    traffic.all_experts += layers_[i].feed_forward().expert_bytes() * spec_.layers[i].routed.experts;
  }
  traffic.shared = weight_bytes() - traffic.all_experts - (spec_.tied_head ? 0 : embedding_.layout.bytes());
  return traffic;
}

uint64_t Model::state_bytes(int tokens) const {
  uint64_t total = 0;
  for (const Layer& layer : layers_) total += layer.mixer().state_bytes(tokens);
  return total;
}

Sequence Model::new_sequence() const {
  std::vector<std::unique_ptr<MixerState>> states;
  for (const Layer& layer : layers_) states.push_back(layer.mixer().new_state());
  return Sequence(std::move(states));
}

PassResult Model::forward(std::span<const PassItem> items, const PassOptions& options) {
  rows_.lay_out(items);
  const size_t values = static_cast<size_t>(rows_.count()) * spec_.width;
  const auto residual = residual_.reserve(backend_, values);
  const auto taps = taps_.reserve(backend_, options.taps.size() * values);
  backend_.embed(embedding_, tokens_.assign(backend_, rows_.tokens()), rows_.count(), spec_.embedding_scale, residual);
  uint64_t expert_bytes = 0;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    if (options.cancelled != nullptr && *options.cancelled && (*options.cancelled)()) {
      fail(ErrorKind::kCancelled, "cancelled");
    }
    expert_bytes += layers_[layer].forward(rows_, layer, residual, scratch_);
    for (size_t tap = 0; tap < options.taps.size(); ++tap) {
      if (options.taps[tap] == layer) backend_.copy(residual, values, taps + tap * values);
    }
  }
  const auto logits = run_head(items);
  for (const PassItem& item : items) {
    if (item.tree == nullptr) item.sequence->keep_prompt(item.rows());
  }
  return {logits, taps, expert_bytes};
}

std::span<const float> Model::prefill(Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                                      const PassOptions& options) {
  for (; prompt.size() > kPrefillRows; prompt = prompt.subspan(kPrefillRows)) {
    forward({.sequence = &sequence, .prompt = prompt.first(kPrefillRows)}, options);
  }
  if (prompt.empty()) return {};
  return forward({.sequence = &sequence, .prompt = prompt, .logit_rows = need_logits ? 1 : 0}, options).logits;
}

std::span<const float> Model::run_head(std::span<const PassItem> items) {
  size_t rows = 0;
  for (const PassItem& item : items) rows += item.logit_rows;
  if (rows == 0) return {};
  const size_t width = spec_.width;
  const auto gathered = scratch_[0].reserve(backend_, rows * width);
  for (size_t row = 0, end = 0; const PassItem& item : items) {
    end += item.rows();
    backend_.copy(residual_.data() + (end - item.logit_rows) * width, item.logit_rows * width, gathered + row * width);
    row += item.logit_rows;
  }
  const auto logits = logits_.reserve(backend_, rows * spec_.vocab);
  backend_.project({gathered, static_cast<int>(rows), norm_, spec_.norm_epsilon},
                   std::array{Projection{&head_, logits, false, spec_.logit_scale, spec_.logit_cap}});
  return backend_.view(logits, rows * spec_.vocab);
}

}  // namespace coppice
