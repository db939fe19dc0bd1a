#include "model/model.h"

#include <algorithm>

#include "base/error.h"
#include "model/blocks/attention.h"

namespace coppice {
namespace {

constexpr int kChunkRows = 120;    // Bounds the blocks' scratch, and divides into whole batches of every kernel.
constexpr int kPrefillRows = 960;  // Bounds the residual, and the wait for a cancellation.

}  // namespace

Model::Model(Backend& backend, const PackedFile& file, ModelSpec spec)
    : backend_(backend), spec_(std::move(spec)), pages_(backend) {
  WeightLoader weights(backend, file);
  embedding_ = weights.matrix("embedding", spec_.vocab, spec_.width);
  for (int i = 0; i < std::ssize(spec_.layers); ++i) {
    const std::string prefix = fmt::format("layers.{}.", i);
    layers_.push_back({std::make_unique<AttentionMixer>(backend, pages_, spec_, i, weights, prefix + "mixer."),
                       FeedForward(backend, spec_, spec_.layers[i].feed_forward, weights, prefix + "ffn.")});
  }
  norm_ = weights.vector("norm", spec_.width);
  head_ = spec_.tied_head ? embedding_ : weights.matrix("head", spec_.vocab, spec_.width);
  weights_ = weights.finish();
  for (const auto& frequencies : spec_.ropes) ropes_.emplace_back().frequencies.assign(backend, frequencies);
  chunk_turns_.resize(ropes_.size());
}

uint64_t Model::state_bytes(int tokens) const {
  uint64_t total = 0;
  for (const Layer& layer : layers_) total += layer.mixer->state_bytes(tokens);
  return total;
}

Sequence Model::new_sequence() const {
  Sequence sequence;
  for (const Layer& layer : layers_) sequence.states_.push_back(layer.mixer->new_state());
  return sequence;
}

PassResult Model::forward(std::span<const PassItem> items, const PassOptions& options) {
  lay_out_rows(items);
  const int rows = static_cast<int>(tokens_.size());
  const size_t values = tokens_.size() * spec_.width;
  const auto places = device_places_.assign(backend_, places_);
  const auto residual = residual_.reserve(backend_, values);
  const auto taps = taps_.reserve(backend_, options.taps.size() * values);
  for (size_t i = 0; i < ropes_.size(); ++i) {
    const size_t pairs = spec_.ropes[i].size();
    backend_.rope_turns(ropes_[i].frequencies.data(), static_cast<int>(pairs), places, rows,
                        ropes_[i].turns.reserve(backend_, 2 * pairs * rows));
  }

  backend_.embed(embedding_, device_tokens_.assign(backend_, tokens_), rows, residual);
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    if (options.cancelled != nullptr && *options.cancelled && (*options.cancelled)()) {
      fail(ErrorKind::kCancelled, "cancelled");
    }
    run_layer(layers_[layer]);
    for (size_t tap = 0; tap < options.taps.size(); ++tap) {
      if (options.taps[tap] == layer) backend_.copy(residual, values, taps + tap * values);
    }
  }
  const auto logits = run_head(items);
  for (const PassItem& item : items) item.sequence->length_ += static_cast<int>(item.prompt.size());
  return {logits, taps};
}

std::span<const float> Model::prefill(Sequence& sequence, std::span<const TokenId> prompt, bool need_logits,
                                      const PassOptions& options) {
  for (; prompt.size() > kPrefillRows; prompt = prompt.subspan(kPrefillRows)) {
    forward({.sequence = &sequence, .prompt = prompt.first(kPrefillRows)}, options);
  }
  if (prompt.empty()) return {};
  return forward({.sequence = &sequence, .prompt = prompt, .logit_rows = need_logits ? 1 : 0}, options).logits;
}

void Model::lay_out_rows(std::span<const PassItem> items) {
  tokens_.clear();
  places_.clear();
  segments_.clear();
  for (const PassItem& item : items) {
    const int first_row = static_cast<int>(tokens_.size());
    const int length = item.sequence->length_;
    for (int node = item.first_node; item.tree != nullptr && node < item.tree->size(); ++node) {
      tokens_.push_back(item.tree->token(node));
      places_.push_back({length + item.tree->depth(node), length + node, length, item.tree->lineage(node)});
    }
    for (int i = 0; i < std::ssize(item.prompt); ++i) {
      tokens_.push_back(item.prompt[i]);
      places_.push_back({length + i, length + i, length + i + 1, 0});
    }
    const int rows = static_cast<int>(tokens_.size()) - first_row;
    assert(rows > 0 && item.logit_rows <= rows && (item.tree == nullptr || item.prompt.empty()));
    const int end = places_.back().slot + 1;
    for (const auto& state : item.sequence->states_) state->reserve(length, end);
    segments_.push_back({first_row, rows, end, item.sequence->states_.data()});
  }
  for (const TokenId token : tokens_) {
    if (token < 0 || token >= spec_.vocab) {
      fail(ErrorKind::kInvalidArgument, "token {} is outside the model's vocabulary of {}", token, spec_.vocab);
    }
  }
}

void Model::run_layer(const Layer& layer) {
  const int rows = static_cast<int>(tokens_.size());
  for (int first = 0; first < rows; first += kChunkRows) {
    const int end = std::min(first + kChunkRows, rows);
    chunk_segments_.clear();
    for (const Segment& whole : segments_) {
      const int from = std::max(whole.first_row, first);
      const int to = std::min(whole.first_row + whole.rows, end);
      if (from < to) chunk_segments_.push_back({from - first, to - from, places_[to - 1].slot + 1, whole.states});
    }
    for (size_t i = 0; i < ropes_.size(); ++i) {
      chunk_turns_[i] = ropes_[i].turns.data() + 2 * spec_.ropes[i].size() * first;
    }
    const Chunk chunk{end - first, residual_.data() + static_cast<size_t>(first) * spec_.width,
                      device_places_.data() + first, chunk_turns_, chunk_segments_};
    layer.mixer->forward(chunk, scratch_);
    layer.feed_forward.forward(chunk, scratch_);
  }
}

std::span<const float> Model::run_head(std::span<const PassItem> items) {
  size_t rows = 0;
  for (const PassItem& item : items) rows += item.logit_rows;
  if (rows == 0) return {};
  const size_t width = spec_.width;
  const auto gathered = scratch_[0].reserve(backend_, rows * width);
  for (size_t i = 0, row = 0; i < items.size(); row += items[i++].logit_rows) {
    const int first = segments_[i].first_row + segments_[i].rows - items[i].logit_rows;
    backend_.copy(residual_.data() + first * width, items[i].logit_rows * width, gathered + row * width);
  }
  const auto logits = logits_.reserve(backend_, rows * spec_.vocab);
  backend_.project({gathered, static_cast<int>(rows), norm_, spec_.norm_epsilon},
                   std::array{Projection{&head_, logits}});
  return backend_.view(logits, rows * spec_.vocab);
}

}  // namespace coppice
