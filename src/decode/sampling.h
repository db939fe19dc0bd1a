#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "base/sampling_options.h"
#include "base/token_constraint.h"
#include "decode/ranking.h"

namespace coppice {

// The settings in force for one reply. The defaults change nothing.
struct Sampling {
  float temperature = 1;  // 0 is greedy.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;  // On tokens of the prompt and the reply.
  float presence_penalty = 0;    // These two on tokens of the reply.
  float frequency_penalty = 0;
  int repeat_last_n = -1;

  // See dry.h.
  float dry_multiplier = 0;
  float dry_base = 1.75F;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = -1;
  std::vector<std::string> dry_sequence_breakers{};
  std::function<std::string_view(TokenId)> piece_of{};  // Needed if there are breakers.

  // See filter_chain.h.
  float top_n_sigma = -1;
  float typical_p = 1;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
  float adaptive_target = -1;
  float adaptive_decay = 0.9F;
  int mirostat = 0;
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
  std::optional<std::vector<SamplerStep>> steps{};

  uint64_t seed = 0;
  std::span<const ScoredToken> bias{};    // Added to the logits.
  TokenConstraint* constraint = nullptr;  // It must last as long as the reply.

  bool takes(SamplerStep step) const { return !steps || std::ranges::count(*steps, step) > 0; }
  bool penalizes() const {
    return (repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0) && repeat_last_n != 0 &&
           takes(SamplerStep::kPenalties);
  }
  bool uses_dry() const { return dry_multiplier > 0 && dry_base >= 1 && takes(SamplerStep::kDry); }
  bool uses_chain() const {
    return top_n_sigma > 0 || typical_p < 1 || xtc_probability > 0 || dynatemp_range > 0 || adaptive_target >= 0 ||
           mirostat != 0 || steps;
  }
  std::vector<SamplerStep> steps_in_order() const {
    using enum SamplerStep;
    if (steps) return *steps;
    if (!uses_chain()) return {kPenalties, kDry, kTemperature, kTopK, kTopP, kMinP};
    return {kPenalties, kDry, kTopNSigma, kTopK, kTypical, kTopP, kMinP, kXtc, kTemperature, kAdaptive};
  }
};

}  // namespace coppice
