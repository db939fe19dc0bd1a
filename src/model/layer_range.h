#pragma once

namespace coppice {

// The layers from `first` up to `end`.
struct LayerRange {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool contains(int layer) const { return layer >= first && layer < end; }
};

}  // namespace coppice
