#include "model/blocks/pass_rows.h"

#include "base/error.h"

namespace coppice {

DevicePtr<float> gather_logit_rows(Backend& backend, std::span<const PassItem> items, DevicePtr<const float> rows,
                                   size_t width, GrowingArray<float>& out) {
  size_t count = 0;
  for (const PassItem& item : items) count += item.logit_rows;
  const auto gathered = out.reserve(backend, count * width);
  for (size_t row = 0, end = 0; const PassItem& item : items) {
    end += item.rows();
    backend.copy(rows + (end - item.logit_rows) * width, item.logit_rows * width, gathered + row * width);
    row += item.logit_rows;
  }
  return gathered;
}

PassRows::PassRows(Backend& backend, const ModelSpec& model)
    : backend_(backend), model_(model), chunk_cos_sin_(model.ropes.size()) {
  for (const auto& frequencies : model.ropes) ropes_.emplace_back().frequencies.assign(backend, frequencies);
  for (int layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (model.shares_kv_of(layer)) shared_kv_.try_emplace(layer);
  }
  sees_both_ways_ = std::ranges::any_of(model.layers, [](const LayerSpec& layer) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    return attention != nullptr && attention->both_ways;
  });
}

void PassRows::check_cancelled() const {
  if (cancelled_ != nullptr && *cancelled_ && (*cancelled_)()) fail(ErrorKind::kCancelled, "cancelled");
}

void PassRows::lay_out(std::span<const PassItem> items, const std::function<bool()>* cancelled) {
  items_ = items;
  cancelled_ = cancelled;
  has_prompt_ = std::ranges::any_of(items, [](const PassItem& item) { return item.tree == nullptr; });
  tokens_.clear();
  places_.clear();
  const bool only_reads = model_.has_cross_attention();  // Every node then stands where the root does.
  for (const PassItem& item : items) {
    assert(item.rows() > 0 && item.logit_rows <= item.rows() && (item.tree == nullptr || item.prompt.empty()));
    const int length = item.sequence->length();
    for (int node = item.first_node; item.tree != nullptr && node < item.tree->size(); ++node) {
      tokens_.push_back(item.tree->token(node));
      places_.push_back(only_reads ? RowPlace{length, length - 1, length, 0}
                                   : RowPlace{length + item.shift + item.tree->depth(node), length + node, length,
                                              item.tree->lineage(node)});
    }
    for (int i = 0; i < std::ssize(item.prompt); ++i) {
      tokens_.push_back(item.prompt[i]);
      places_.push_back({length + i, length + i, length + i + 1, 0});
    }
  }
  for (const TokenId token : tokens_) {
    if (token < 0 || token >= model_.vocab) {
      fail(ErrorKind::kInvalidArgument, "token {} is outside the model's vocabulary of {}", token, model_.vocab);
    }
  }
  const auto places = device_places_.assign(backend_, places_);
  for (size_t i = 0; i < ropes_.size(); ++i) {
    const int pairs = static_cast<int>(model_.ropes[i].size());
    const auto cos_sin = ropes_[i].cos_sin.reserve(backend_, size_t{2} * pairs * count());
    backend_.rope_cos_sin(ropes_[i].frequencies.data(), pairs, places, count(), cos_sin);
    const float scale = model_.rope_scale(i);
    if (scale != 1 && pairs > 0) backend_.sum_rows({{cos_sin, count()}, 2 * pairs, cos_sin, false, scale});
  }
  for (auto& [layer, shared] : shared_kv_) {
    const auto& attention = std::get<AttentionSpec>(model_.layers[layer].mixer);
    const size_t values = tokens_.size() * attention.kv_heads * attention.head_dim;
    shared.keys.reserve(backend_, values);
    shared.values.reserve(backend_, values);
  }
  if (sees_both_ways_) open_trees();
}

// A tree must then lie within one chunk.
void PassRows::open_trees() {
  std::vector<RowPlace> places = places_;
  for (auto place = places.begin(); const PassItem& item : items_) {
    for (const auto end = place + item.rows(); place != end; ++place) {
      if (item.tree != nullptr) *place = {place->position, place->slot, place->shared + item.tree->size(), 0};
    }
  }
  open_places_.assign(backend_, places);
}

void PassRows::keep_prompts() const {
  for (const PassItem& item : items_) {
    if (item.tree == nullptr) item.sequence->keep_prompt(item.rows());
  }
}

Chunk PassRows::chunk(int first, DevicePtr<float> residual, int state_index) {
  const int end = std::min(first + backend_.chunk_rows(), count());
  chunk_segments_.clear();
  for (int item_row = 0; const PassItem& item : items_) {
    const int from = std::max(item_row, first);
    item_row += item.rows();
    const int to = std::min(item_row, end);
    if (from >= to) continue;
    const int length = item.sequence->length();
    chunk_segments_.push_back({from - first, to - from, length, places_[from].slot - length, item.tree == nullptr,
                               &item.sequence->state(state_index)});
  }
  for (size_t i = 0; i < ropes_.size(); ++i) {
    chunk_cos_sin_[i] = ropes_[i].cos_sin.data() + 2 * model_.ropes[i].size() * first;
  }
  const auto shared = shared_kv_.find(state_index);
  return {end - first,
          residual + static_cast<size_t>(first) * model_.width,
          device_places_.data() + first,
          sees_both_ways_ ? open_places_.data() + first : DevicePtr<RowPlace>{},
          chunk_cos_sin_,
          chunk_segments_,
          std::span(places_).subspan(first, end - first),
          first,
          shared == shared_kv_.end() ? nullptr : &shared->second};
}

}  // namespace coppice
