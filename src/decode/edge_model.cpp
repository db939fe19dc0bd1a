#include "decode/edge_model.h"

#include <cmath>
#include <numeric>

namespace coppice {
namespace {

// From bench/fit_edges.cpp on bench/tuning_prompts.jsonl. The first and last are for SmolLM2-1.7B with its 135M
// sibling, and the second for the 135M with an MTP head that scripts/train made from 1,024 answers.
// The last two of each, for text that a grammar forces, are first guesses.
constexpr EdgeEvidence::Weights kWithStrongModel = {-6.10F, 3.07F,  0.56F, -1.66F, 1.11F, -0.28F, 0.62F, -1.06F,
                                                    0.49F,  0.23F,  0.10F, 0.27F,  0.13F, -0.01F, 0.34F, 0.90F,
                                                    1.41F,  -1.26F, 1.84F, 2.99F,  2.5F,  5};
constexpr EdgeEvidence::Weights kWithWeakModel = {-3.76F, -0.41F, 3.41F,  0.01F,  0.29F, -0.38F, 1.98F, 0.24F,
                                                  2.39F,  0.26F,  -0.18F, -4.05F, 0.03F, -0.47F, 0.71F, 0.72F,
                                                  1.43F,  -0.16F, 1.32F,  3.17F,  1.5F,  5};
constexpr EdgeEvidence::Weights kWithoutModel = {-1.64F, 0,      0, 0, 0,      -1.00F, 1.13F, -0.35F,
                                                 2.46F,  1.25F,  0, 0, -0.67F, -0.19F, 0.55F, 0.80F,
                                                 1.98F,  -0.14F, 0, 0, 1.5F,   3.5F};

constexpr float kLearningRate = 0.02F;
constexpr float kBeliefLapse = 0.005F;  // Per token, toward the first belief: the kind of text may change.

// Even the surest copy ends somewhere, and the small overconfidence of each edge would compound along a long chain.
constexpr float kSurest = 0.97F;

// The weights learn slowly. On text where the likeliest candidate is right far less often than they say, as when a high
// temperature meets top-k, every probability is scaled down at once.
constexpr float kToleratedShare = 0.7F;  // Of the expected hits.
constexpr float kPriorHits = 1.5F;
constexpr float kHitMemory = 0.97F;

}  // namespace

EdgeModel::EdgeModel(bool with_draft_model)
    : with_draft_model_(with_draft_model),
      strong_(kWithStrongModel),
      weak_(with_draft_model ? kWithWeakModel : kWithoutModel) {}

float EdgeModel::chance_of_strong(int depth) const {
  const auto beyond = std::ranges::upper_bound(kHorizons, depth) - kHorizons.begin();
  return std::accumulate(belief_.begin() + beyond, belief_.end(), 0.0F);
}

EdgeModel::Forecasts EdgeModel::forecast(const EdgeEvidence& evidence, int depth) const {
  const EdgeEvidence::Forecast weak = evidence.forecast(weak_);
  if (!with_draft_model_) return {{}, weak, weak};
  Forecasts result{evidence.forecast(strong_), weak, {}};
  const float chance = chance_of_strong(depth);
  std::ranges::transform(weak.of, result.strong.of, result.mixed.of.begin(),
                         [&](float low, float high) { return low + chance * (high - low); });
  return result;
}

void EdgeModel::score(Candidates& candidates, int depth) const {
  const auto probabilities = forecast({candidates, with_draft_model_}, depth).mixed.of;
  const float trust = std::min((hits_ + kPriorHits) / (kToleratedShare * expected_hits_ + kPriorHits), 1.0F);
  for (size_t i = 0; Candidate & candidate : candidates.all()) {
    candidate.probability = trust * std::min(probabilities[i++], kSurest);
  }
}

void EdgeModel::revise_belief(int depth, float strong_likelihood, float weak_likelihood) {
  for (size_t i = 0; i < belief_.size(); ++i) belief_[i] *= depth < kHorizons[i] ? strong_likelihood : weak_likelihood;
  const float total = std::accumulate(belief_.begin(), belief_.end(), 0.0F);
  for (size_t i = 0; i < belief_.size(); ++i) belief_[i] = std::lerp(belief_[i] / total, kFirstBelief[i], kBeliefLapse);
}

void EdgeModel::learn(const Candidates& candidates, int depth, TokenId picked) {
  const EdgeEvidence evidence(candidates, with_draft_model_);
  const auto [strong, weak, mixed] = forecast(evidence, depth);
  const auto best = std::ranges::max_element(mixed.of);
  const bool hit = *best > 0 && candidates.all()[best - mixed.of.begin()].token == picked;
  hits_ = kHitMemory * hits_ + (hit ? 1.0F : 0.0F);
  expected_hits_ = kHitMemory * expected_hits_ + *best;

  float strong_share = 0;
  if (with_draft_model_) {
    revise_belief(depth, evidence.likelihood(strong, picked), evidence.likelihood(weak, picked));
    strong_share = chance_of_strong(depth);
    evidence.teach(strong_, strong, picked, strong_share * kLearningRate);
  }
  evidence.teach(weak_, weak, picked, (1 - strong_share) * kLearningRate);
}

}  // namespace coppice
