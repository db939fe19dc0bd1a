#pragma once

#include "decode/drafters/draft_model.h"
#include "model/layer_stack.h"

namespace coppice {

// A drafter whose KV is made from the target's features, a row for each of the target's tokens. Features cannot be had
// again, so it takes them all, used or not. The last few wait, to go along with its next pass.
class FeatureDrafter : public DraftSession {
 public:
  static constexpr int kMostWaiting = 16;

  void follow(std::span<const TokenId> text, size_t kept) override;
  Sequence save() const override;
  void restore(std::optional<Sequence> state, int length) override;
  bool can_draft() const override { return waiting_ > 0; }

 protected:
  FeatureDrafter(Backend& backend, const LayerStack& stack, size_t row_floats)
      : backend_(backend), row_floats_(row_floats), sequence_(stack.new_sequence()), stack_(stack) {}

  // Appends to a sequence, which is the drafter's own or a copy.
  virtual void append(Sequence& sequence, DevicePtr<const float> features, int rows) const = 0;
  void take(DevicePtr<const float> features, int rows);
  DevicePtr<float> waiting_row(int row) const { return features_.data() + row * row_floats_; }

  Backend& backend_;
  size_t row_floats_;
  Sequence sequence_;
  std::vector<TokenId> text_;
  int waiting_ = 0;  // The rows that follow the sequence's.

 private:
  const LayerStack& stack_;
  GrowingArray<float> features_;
  bool has_gap_ = false;  // The target has tokens whose features are lost.
};

}  // namespace coppice
