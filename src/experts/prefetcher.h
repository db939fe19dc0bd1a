#pragma once

#include "base/function_ref.h"
#include "experts/look_ahead.h"
#include "experts/use_forecast.h"

namespace coppice {

// For each expert of a layer, its largest weight in any of the routes, or a negative number if none uses it.
void weigh_experts(std::span<const Route> routes, std::span<float> weights);

// Guesses which of the next layer's missing experts will be needed, and learns which source of guesses to trust.
class Prefetcher {
 public:
  struct Question {
    int layer;
    int experts;
    std::span<const Route> routes;  // From that layer's router, run early.
    float least_weight;
    FunctionRef<bool(int expert)> is_missing;
    size_t most;
  };

  // How many a disk has idle time for, given the misses of the layer in progress and the time that each takes.
  size_t idle_reads(int misses, double read_seconds) const { return look_ahead_.guesses(misses, read_seconds); }
  // Likeliest first. None while too few prove right.
  std::span<const int> guess(const Question& question, const UseForecast& forecast);
  // Scores the last guesses, if they were for this layer. `weights` are from weigh_experts.
  void judge(int layer, std::span<const float> weights);
  void timed(double working, double after) { look_ahead_.timed(working, after); }

 private:
  void rank(LookAhead::Source source, const Question& question, float least_weight, size_t most);

  LookAhead look_ahead_;
  int layer_ = -1;
  std::vector<float> weights_;
  std::array<std::vector<int>, LookAhead::kSources> guessed_;
};

}  // namespace coppice
