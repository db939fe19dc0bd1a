#include "model/blocks/pass_rows.h"

#include <cmath>

#include "base/error.h"

namespace coppice {
namespace {

int position_of(int slot, std::span<const PictureRows> pictures) {
  int position = slot;
  for (const PictureRows& picture : pictures) {
    if (picture.first > slot || picture.axes.empty()) break;
    position -= slot < picture.end() ? slot - picture.first : picture.count() - picture.positions();
  }
  return position;
}

}  // namespace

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

template <class Visit>
void PassRows::for_each_picture(const Visit& visit) const {
  for (int row = 0; const PassItem& item : items_) {
    const int length = item.sequence->length();
    for (const PictureRows& picture : item.pictures) {
      const int first = std::max(picture.first, length);
      const int end = std::min(picture.end(), length + static_cast<int>(item.prompt.size()));
      if (first < end) visit(picture, row + first - length, first - picture.first, end - first);
    }
    row += item.rows();
  }
}

void PassRows::add_rows(const PassItem& item) {
  assert(item.rows() > 0 && item.logit_rows <= item.rows() && (item.tree == nullptr || item.prompt.empty()));
  const int length = item.sequence->length();
  if (item.tree != nullptr) {
    const bool only_reads = model_.has_cross_attention();  // Every node then stands where the root does.
    const int root = position_of(length, item.pictures);
    for (int node = item.first_node; node < item.tree->size(); ++node) {
      tokens_.push_back(item.tree->token(node));
      places_.push_back(only_reads ? RowPlace{root, length - 1, length, 0}
                                   : RowPlace{root + item.shift + item.tree->depth(node), length + node, length,
                                              item.tree->lineage(node)});
    }
  }
  for (int slot = length; const TokenId token : item.prompt) {
    tokens_.push_back(token);
    places_.push_back({position_of(slot, item.pictures), slot, slot + 1, 0});
    ++slot;
  }
}

void PassRows::lay_out(std::span<const PassItem> items, const std::function<bool()>* cancelled) {
  items_ = items;
  cancelled_ = cancelled;
  has_prompt_ = std::ranges::any_of(items, [](const PassItem& item) { return item.tree == nullptr; });
  tokens_.clear();
  places_.clear();
  for (const PassItem& item : items) add_rows(item);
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
  turn_with_grids();
  has_open_pictures_ = false;
  for_each_picture([&](const PictureRows& picture, int, int, int) { has_open_pictures_ |= picture.both_ways; });
  if (sees_both_ways_ || has_open_pictures_) open_places();
}

void PassRows::turn_with_grids() {
  for_each_picture([&](const PictureRows& picture, int row, int first, int count) {
    if (picture.axes.empty()) return;
    const std::vector<float>& frequencies = model_.ropes.front();
    const size_t pairs = frequencies.size();
    const float scale = model_.rope_scale(0);
    std::vector<float> cos_sin(2 * pairs * count);
    for (int i = 0; i < count; ++i) {
      const auto [y, x] = grid_place(first + i, picture.columns, picture.merge);
      for (size_t pair = 0; pair < pairs; ++pair) {
        const int offset = picture.axes[pair] == kYAxis ? y : picture.axes[pair] == kXAxis ? x : 0;
        const float angle = static_cast<float>(places_[row].position + offset) * frequencies[pair];
        cos_sin[2 * pairs * i + pair] = std::cos(angle) * scale;
        cos_sin[2 * pairs * i + pairs + pair] = std::sin(angle) * scale;
      }
    }
    backend_.write<float>(cos_sin, ropes_.front().cos_sin.data() + 2 * pairs * row);
  });
}

void PassRows::open_places() {
  open_places_ = places_;
  const auto open = [&](int first, int count) {
    const int end = places_[first + count - 1].slot + 1;
    for (RowPlace& place : std::span(open_places_).subspan(first, count)) place = {place.position, place.slot, end, 0};
  };
  for (int row = 0; const PassItem& item : items_) {
    if (sees_both_ways_) open(row, item.rows());
    row += item.rows();
  }
  for_each_picture([&](const PictureRows& picture, int row, [[maybe_unused]] int first, int count) {
    assert(!picture.both_ways || first + count == picture.count());
    if (picture.both_ways) open(row, count);
  });
  device_open_places_.assign(backend_, open_places_);
}

void PassRows::place_pictures(DevicePtr<float> embedded) const {
  const size_t width = model_.width;
  for_each_picture([&](const PictureRows& picture, int row, int first, int count) {
    backend_.write(picture.values.subspan(first * width, count * width), embedded + row * width);
  });
}

int PassRows::end_of_sight(int first) const {
  const int end = std::min(first + chunk_rows(), count());
  const RowPlace& last = open_places_[end - 1];
  return end + std::max(last.shared - last.slot - 1, 0);
}

void PassRows::keep_prompts() const {
  for (const PassItem& item : items_) {
    if (item.tree == nullptr) item.sequence->keep_prompt(item.rows());
  }
}

Chunk PassRows::chunk(int first, DevicePtr<float> residual, int state_index, bool open) {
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
          (open ? device_open_places_ : device_places_).data() + first,
          chunk_cos_sin_,
          chunk_segments_,
          std::span(open ? open_places_ : places_).subspan(first, end - first),
          first,
          shared == shared_kv_.end() ? nullptr : &shared->second};
}

}  // namespace coppice
