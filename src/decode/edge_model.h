#pragma once

#include "decode/edge_evidence.h"

namespace coppice {

// Turns the drafters' evidence into the probability that the target picks each candidate. It starts from fitted weights
// and goes on learning from every token, so it soon distrusts a source that keeps failing.
//
// A strong draft model should overrule lookup, and a weak one should not. A trained head may be strong only for the few
// steps that it was trained on. So there are weights for each case, and a belief about the depth at which the draft
// model turns from the one to the other. That belief settles in a few tokens, where weights take hundreds.
class EdgeModel {
 public:
  // Evidence weighs differently once the draft model has spoken, so each case has a model of its own.
  explicit EdgeModel(bool with_draft_model);

  // `depth` is that of the candidates' parent.
  void score(Candidates& candidates, int depth) const;
  void learn(const Candidates& candidates, int depth, TokenId picked);

 private:
  static constexpr std::array kHorizons = {0, 1, 2, 4, 8, INT32_MAX};
  using Belief = std::array<float, kHorizons.size()>;
  static constexpr Belief kFirstBelief = {0.1F, 0.04F, 0.04F, 0.04F, 0.04F, 0.74F};

  struct Forecasts {
    EdgeEvidence::Forecast strong;
    EdgeEvidence::Forecast weak;
    EdgeEvidence::Forecast mixed;
  };
  Forecasts forecast(const EdgeEvidence& evidence, int depth) const;
  float chance_of_strong(int depth) const;
  void revise_belief(int depth, float strong_likelihood, float weak_likelihood);

  bool with_draft_model_;
  EdgeEvidence::Weights strong_;  // Unused without the draft model.
  EdgeEvidence::Weights weak_;
  Belief belief_ = kFirstBelief;  // That the draft model is strong just at depths less than each horizon.
  // Decaying counts of how often the likeliest candidate was picked, and of how often it should have been.
  float hits_ = 0;
  float expected_hits_ = 0;
};

}  // namespace coppice
