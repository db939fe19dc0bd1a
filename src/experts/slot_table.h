#pragma once

#include <cmath>
#include <vector>

#include "experts/use_forecast.h"

namespace coppice {

// Which expert each slot of a cache holds, and which slot to fill next.
class SlotTable {
 public:
  static constexpr int kNone = -1;

  struct Slot {
    int layer = kNone;  // Whose expert it holds, or is being filled with.
    int expert = 0;
    bool held = false;      // It may not be evicted.
    bool reading = false;   // A reader has it, even if its expert has been evicted.
    float wait = INFINITY;  // In tokens, until its expert is needed.
  };

  void add_layer(size_t experts) { places_.emplace_back(experts, kNone); }
  int size() const { return static_cast<int>(slots_.size()); }
  void resize(int count) { slots_.resize(count); }  // Those that go must be empty.

  Slot& operator[](int slot) { return slots_[slot]; }
  int find(int layer, int expert) const { return places_[layer][expert]; }

  void update_waits(const UseForecast& forecast) {
    for (Slot& slot : slots_) {
      if (slot.layer != kNone) slot.wait = forecast.wait(slot.layer, slot.expert);
    }
  }

  // An empty slot, or else the one whose expert will be needed last. kNone if all are in use.
  int victim() const {
    int best = kNone;
    for (int index = 0; index < size(); ++index) {
      const Slot& slot = slots_[index];
      if (slot.held || slot.reading) continue;
      if (slot.layer == kNone) return index;
      if (best == kNone || slot.wait > slots_[best].wait) best = index;
    }
    return best;
  }

  void evict(int slot) {
    Slot& old = slots_[slot];
    if (old.layer != kNone) places_[old.layer][old.expert] = kNone;
    old = {.reading = old.reading};
  }

  // Evicts what it held.
  Slot& assign(int slot, int layer, int expert, const UseForecast& forecast) {
    evict(slot);
    places_[layer][expert] = slot;
    return slots_[slot] = {.layer = layer, .expert = expert, .wait = forecast.wait(layer, expert)};
  }

 private:
  std::vector<Slot> slots_;
  std::vector<std::vector<int>> places_;  // [layer][expert]
};

}  // namespace coppice
