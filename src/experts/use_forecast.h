#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/shapes.h"

namespace coppice {

// Expects when each expert will next be needed. Its chance in any token comes from two decaying counts of its uses: a
// slow one for what the text is about, and a fast one for the last few tokens. Its chance at its very next turn comes
// from the recent tokens that were routed most like the one in progress, and from those that followed them.
class UseForecast {
 public:
  void add_layer(int experts, int active);
  void observe(int layer, std::span<const Route> row);
  // Takes a pass's routes, [rows][active]. Of drafted rows only the first counts, until others are accepted.
  void observe_pass(int layer, std::span<const Route> routes, bool is_prompt);
  void accept(std::span<const int> rows);
  void forget();
  // Looks ahead from the end of this layer, whose last row is the token in progress. The recent tokens vote anew only
  // in one layer of each `stride`.
  void stand_at(int layer, int stride = 1);

  float next_chance(int layer, int expert) const;
  // In tokens. Layers come round in turn, so of two equally likely experts the one just passed waits longer.
  float wait(int layer, int expert) const;

 private:
  static constexpr int kRemembered = 128;

  struct Counts {
    float slow = 0;
    float fast = 0;
    float votes = 0;
  };
  struct LayerCounts {
    std::vector<Counts> experts;
    int active = 0;
    float most = 0;           // The slow count of an expert that every token used.
    std::vector<int> recent;  // A ring of [kRemembered][active].
    int64_t rows = 0;
    std::vector<Route> drafted{};

    std::span<const int> row(int age) const {
      return std::span(recent).subspan((rows - 1 - age) % kRemembered * active, active);
    }
  };

  float chance(int layer, int expert) const;

  std::vector<LayerCounts> layers_;
  int current_ = 0;
  std::array<float, kRemembered> likeness_{};  // By age, summed over the layers so far.
  float all_votes_ = 0;
};

}  // namespace coppice
