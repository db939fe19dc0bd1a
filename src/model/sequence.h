#pragma once

#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// What a model remembers of one text. The model must outlive it.
class Sequence {
 public:
  int length() const { return length_; }  // Committed tokens.

  // Appends a path, from the root down, of the tree that was last passed. All other nodes leave no trace.
  void commit(std::span<const int> path) {
    if (path.empty()) return;
    for (const auto& state : states_) state->commit(length_, path);
    length_ += static_cast<int>(path.size());
  }

  void truncate(int length) {
    if (length >= length_) return;
    for (const auto& state : states_) state->truncate(length);
    length_ = length;
  }

  // An independent copy, which shares memory for as long as it can. Assign it back to restore it.
  Sequence snapshot() const {
    Sequence copy;
    copy.length_ = length_;
    for (const auto& state : states_) copy.states_.push_back(state->snapshot());
    return copy;
  }

 private:
  friend class Model;
  Sequence() = default;

  int length_ = 0;
  std::vector<std::unique_ptr<MixerState>> states_;  // By layer.
};

}  // namespace coppice
