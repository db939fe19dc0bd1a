#pragma once

#include <algorithm>
#include <cassert>
#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// What a model remembers of one text. The model must outlive it.
class Sequence {
 public:
  using States = std::vector<std::unique_ptr<MixerState>>;  // By layer.

  explicit Sequence(States states) : states_(std::move(states)) {}

  int length() const { return length_; }  // Committed tokens.
  MixerState& state(int layer) { return *states_[layer]; }

  // Appends a path, from the root down, of the tree that was last passed. All other nodes leave no trace.
  void commit(std::span<const int> path) {
    if (path.empty()) return;
    advances_.start(path);
    for (const auto& state : states_) state->advance(advances_);
    advances_.send();
    for (const auto& state : states_) state->commit(length_, path);
    length_ += static_cast<int>(path.size());
  }

  // Appends the prompt that was last passed. The pass calls it.
  void keep_prompt(int tokens) {
    length_ += tokens;
    for (const auto& state : states_) state->keep_prompt(length_);
  }

  bool can_truncate(int length) const {
    return length >= length_ ||
           std::ranges::all_of(states_, [&](const auto& state) { return state->can_truncate(length); });
  }

  // Keeps at most `length` tokens: none at all if a mixer cannot go back that far.
  void truncate(int length) {
    if (length >= length_) return;
    length_ = can_truncate(length) ? length : 0;
    for (const auto& state : states_) state->truncate(length_);
  }

  // Gives back what a pass has added beyond the committed tokens.
  void trim() {
    for (const auto& state : states_) state->trim(length_);
  }

  // Its memory, if it is that long. An empty one becomes so, and the caller must fill the pages.
  StatePages pages_at(int length) {
    assert(length % kPageSlots == 0 && (length_ == 0 || length_ == length));
    StatePages pages;
    pages.lasting.resize(length / kPageSlots);
    for (const auto& state : states_) state->list_pages(length, pages);
    length_ = length;
    return pages;
  }

  // An independent copy, which shares memory for as long as it can. Assign it back to restore it.
  Sequence snapshot() const {
    Sequence copy({});
    copy.length_ = length_;
    for (const auto& state : states_) copy.states_.push_back(state->snapshot());
    return copy;
  }

 private:
  int length_ = 0;
  States states_;
  Advances advances_;
};

}  // namespace coppice
