#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace coppice {

// Decides how many guessed experts to read early, from how long the disk stands idle and how often guesses are right.
class LookAhead {
 public:
  // Guesses come from the next layer's router, run early, or from how earlier tokens were routed.
  enum Source { kRouter, kHistory, kSources };

  void scored(Source source, bool right) {
    precisions_[source] = std::lerp(right ? 1.0 : 0.0, precisions_[source], kMemory);
  }
  Source better_source() const { return precisions_[kRouter] >= precisions_[kHistory] ? kRouter : kHistory; }

  bool pays() const { return precisions_[better_source()] >= kLeastPrecision; }

  // A layer spent `working` seconds on other things than waiting, `after` of them once it had all its experts.
  void timed(double working, double after) {
    working_ = std::lerp(working, working_, kMemory);
    after_ = std::lerp(after, after_, kMemory);
  }

  // A guess that outlasts the idle time by a share f of a read saves 1 - f if it is right and costs f if not, so it
  // pays while f is below the precision.
  int guesses(int misses, double read_seconds) const {
    const double precision = precisions_[better_source()];
    if (!pays() || read_seconds <= 0) return 0;
    const double idle = std::max(working_ - misses * read_seconds, after_);
    return static_cast<int>(std::min(idle / read_seconds + precision, kMostGuesses));
  }

 private:
  static constexpr double kMemory = 0.97;
  static constexpr double kLeastPrecision = 0.25;  // Below it, guesses evict more than they bring.
  static constexpr double kMostGuesses = 8;

  std::array<double, kSources> precisions_ = {0.5, 0.4};
  double working_ = 0;
  double after_ = 0;
};

}  // namespace coppice
