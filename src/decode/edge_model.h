#pragma once

#include "decode/candidates.h"

namespace coppice {

// Turns the drafters' evidence into the probability that the target picks each candidate: a softmax over the
// candidates and "none of them", linear in a few features. It starts from fitted weights and goes on learning from
// every token, so it soon distrusts a source that keeps failing.
class EdgeModel {
 public:
  static constexpr int kFeatures = 20;
  using Weights = std::array<float, kFeatures>;

  // Evidence weighs differently once the draft model has spoken, so each case has a model of its own.
  explicit EdgeModel(bool with_draft_model);

  void score(Candidates& candidates) const;
  // One step of gradient descent. Returns the loss before it.
  float learn(const Candidates& candidates, TokenId picked, float rate = kOnlineRate);
  const Weights& weights() const { return weights_; }

 private:
  static constexpr float kOnlineRate = 0.02F;

  bool considers(const Candidate& candidate) const;
  Weights features(const Candidate& candidate) const;
  using Probabilities = std::array<float, Candidates::kCapacity>;
  Probabilities probabilities(const Candidates& candidates) const;

  bool with_draft_model_;
  Weights weights_;
  // Decaying counts of how often the likeliest candidate was picked, and of how often it should have been.
  float hits_ = 0;
  float expected_hits_ = 0;
};

}  // namespace coppice
