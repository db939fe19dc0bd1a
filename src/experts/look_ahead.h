#pragma once

#include <algorithm>
#include <cmath>

namespace coppice {

// Decides how many guessed experts to read early, from how long the disk stands idle and how often guesses are right.
class LookAhead {
 public:
  void scored(bool right) { precision_ = std::lerp(right ? 1.0 : 0.0, precision_, kMemory); }

  // A layer spent `working` seconds on other things than waiting, `after` of them once it had all its experts.
  void timed(double working, double after) {
    working_ = std::lerp(working, working_, kMemory);
    after_ = std::lerp(after, after_, kMemory);
  }

  // A guess that outlasts the idle time by a share f of a read saves 1 - f if it is right and costs f if not, so it
  // pays while f is below the precision.
  int guesses(int misses, double read_seconds) const {
    if (precision_ < kLeastPrecision || read_seconds <= 0) return 0;
    const double idle = std::max(working_ - misses * read_seconds, after_);
    return static_cast<int>(std::min(idle / read_seconds + precision_, kMostGuesses));
  }

 private:
  static constexpr double kMemory = 0.97;
  static constexpr double kLeastPrecision = 0.25;  // Below it, guesses evict more than they bring.
  static constexpr double kMostGuesses = 8;

  double precision_ = 0.5;
  double working_ = 0;
  double after_ = 0;
};

}  // namespace coppice
