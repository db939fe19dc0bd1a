#pragma once

#include <span>
#include <vector>

#include "backend/shapes.h"

namespace coppice {

// Expects when each expert will next be needed, from two decaying counts of its uses: a slow one for what the text is
// about, and a fast one for the last few tokens.
class UseForecast {
 public:
  void add_layer(int experts);
  void observe(int layer, std::span<const Route> row);
  void forget();

  // In tokens, as seen from the end of `current_layer`. Layers come round in turn, so of two equally likely experts the
  // one whose layer has just been passed waits longer.
  float wait(int layer, int expert, int current_layer) const;

 private:
  struct Counts {
    float slow = 0;
    float fast = 0;
  };
  struct LayerCounts {
    std::vector<Counts> experts;
    float most = 0;  // The slow count of an expert that every token used.
  };

  std::vector<LayerCounts> layers_;
};

}  // namespace coppice
