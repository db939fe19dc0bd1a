#include "model/model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace coppice {
namespace {

ExpertReader::Read read_from(std::shared_ptr<const File> file) {
  return [file = std::move(file)](uint64_t offset, std::span<std::byte> out) {
    if (!file->is_at_path())
      fail(ErrorKind::kNotFound, "{} was removed or replaced while in use", file->path().string());
    file->read_at(offset, out);
  };
}

}  // namespace

Model::Model(Backend& backend, const PackedFile& file, ModelSpec spec, const ModelOptions& options)
    : backend_(backend),
      spec_(std::move(spec)),
      footprint_(backend, spec_, options.kv_type),
      pages_(backend),
      rows_(backend, spec_) {
  if (options.streaming)
    experts_ = std::make_unique<ExpertCache>(backend, read_from(file.shared_file()), *options.streaming);
  WeightLoader weights(backend, file, {}, !experts_);
  embedding_ = weights.matrix("embedding", spec_.vocab, spec_.width);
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
  WeightTraffic traffic;
  for (size_t i = 0; i < layers_.size(); ++i) {
    traffic.row_experts += layers_[i].feed_forward().expert_bytes() * spec_.layers[i].routed.active;
    traffic.all_experts += layers_[i].feed_forward().expert_bytes() * spec_.layers[i].routed.experts;
  }
  traffic.shared =
      weight_bytes() - (experts_ ? 0 : traffic.all_experts) - (spec_.tied_head ? 0 : embedding_.layout.bytes());
  return traffic;
}

Sequence Model::new_sequence() const {
  std::vector<std::unique_ptr<MixerState>> states;
  for (const Layer& layer : layers_) states.push_back(layer.mixer().new_state());
  return Sequence(std::move(states));
}

PassResult Model::forward(std::span<const PassItem> items, const PassOptions& options) {
  const bool has_prompt = std::ranges::any_of(items, [](const PassItem& item) { return item.tree == nullptr; });
  if (experts_) {
    if (std::exchange(holds_prompt_memory_, has_prompt)) release_prompt_memory();
    experts_->begin_pass();
  }
  rows_.lay_out(items, options.cancelled);
  const size_t values = static_cast<size_t>(rows_.count()) * spec_.width;
  const auto residual = residual_.reserve(backend_, values);
  const auto taps = taps_.reserve(backend_, options.taps.size() * values);
  backend_.embed(embedding_, tokens_.assign(backend_, rows_.tokens()), rows_.count(), spec_.embedding_scale, residual);
  uint64_t expert_bytes = 0;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    Layer* next = layer + 1 < std::ssize(layers_) ? &layers_[layer + 1] : nullptr;
    expert_bytes += layers_[layer].forward(rows_, layer, residual, scratch_, next);
    if (options.on_progress != nullptr && *options.on_progress) (*options.on_progress)((layer + 1.0) / layers_.size());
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
  if (experts_) release_prompt_memory();
  const auto total = std::ssize(prompt);
  const int64_t passes = ceil_div(total, most_prefill_rows(sequence.length() + static_cast<int>(total)));
  std::span<const float> logits;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const std::function<void(double)> on_progress = [&](double share) {
      if (options.on_progress != nullptr && *options.on_progress) (*options.on_progress)((pass + share) / passes);
    };
    const int64_t first = total * pass / passes;
    const PassItem item{.sequence = &sequence,
                        .prompt = prompt.subspan(first, total * (pass + 1) / passes - first),
                        .logit_rows = need_logits && pass + 1 == passes ? 1 : 0};
    logits = forward(item, {options.taps, options.cancelled, &on_progress}).logits;
  }
  return logits;
}

int64_t Model::most_prefill_rows(int end_length) const {
  if (!experts_) return kPrefillRows;
  const uint64_t state_growth = std::max(footprint_.state_bytes(end_length), pages_.bytes()) - pages_.bytes();
  const auto needed = static_cast<int64_t>(state_growth + footprint_.chunk_bytes() + footprint_.logit_bytes());
  const int64_t rows = (experts_->lendable_bytes() - needed) / static_cast<int64_t>(footprint_.row_bytes());
  return std::max<int64_t>(rows, Chunk::kMaxRows);
}

void Model::release_prompt_memory() {
  rows_.release();
  residual_ = {};
  logits_ = {};
  scratch_ = {};
  pages_.trim();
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
