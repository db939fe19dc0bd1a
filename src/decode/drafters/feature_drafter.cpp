#include "decode/drafters/feature_drafter.h"

namespace coppice {

void FeatureDrafter::follow(std::span<const TokenId> text, size_t kept) {
  text_.resize(kept);
  text_.insert(text_.end(), text.begin() + static_cast<ptrdiff_t>(kept), text.end());
  end_tree();
}

Sequence FeatureDrafter::save() const {
  Sequence copy = sequence_.snapshot();
  if (waiting_ > 0) append(copy, waiting_row(0), waiting_);
  return copy;
}

void FeatureDrafter::restore(std::optional<Sequence> state, int length) {
  sequence_ = state ? std::move(*state) : stack_.new_sequence();
  has_gap_ = sequence_.length() != length;
  waiting_ = 0;
  end_tree();
}

void FeatureDrafter::take(DevicePtr<const float> features, int rows) {
  if (has_gap_) return;
  features_.reserve(backend_, kMostWaiting * row_floats_);
  if (waiting_ > 0 && waiting_ + rows > kMostWaiting) append(sequence_, waiting_row(0), std::exchange(waiting_, 0));
  while (rows > kMostWaiting) {
    const int part = std::min(rows - 1, backend_.chunk_rows());
    append(sequence_, features, part);
    features = features + part * row_floats_;
    rows -= part;
  }
  backend_.copy(features, rows * row_floats_, waiting_row(waiting_));
  waiting_ += rows;
}

}  // namespace coppice
