#include "decode/edge_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace coppice {
namespace {

// From bench/fit_edges.cpp, for SmolLM2-1.7B with its 135M sibling on bench/tuning_prompts.jsonl.
// The last two, for text that a grammar forces, are first guesses.
constexpr EdgeModel::Weights kWeightsWithModel = {-3.59F, 3.23F, 1.66F, -1.50F, 2.65F,  -0.40F, 0.60F,
                                                  -0.63F, 0.47F, 0.64F, -0.11F, -0.34F, -0.06F, -0.58F,
                                                  0.18F,  0.63F, 1.39F, -0.77F, 1.5F,   3.5F};
constexpr EdgeModel::Weights kWeightsWithoutModel = {-1.81F, 0,      0,     0,      0,    -1.14F, 1.99F,
                                                     0.06F,  1.61F,  1.43F, -0.24F, 0,    -0.57F, -0.76F,
                                                     0.55F,  -0.23F, 2.18F, 0.63F,  1.5F, 3.5F};

// Even the surest copy ends somewhere, and the small overconfidence of each edge would compound along a long chain.
constexpr float kSurest = 0.97F;

// The weights learn slowly. On text where the likeliest candidate is right far less often than they say, as when a high
// temperature meets top-k, every probability is scaled down at once.
constexpr float kToleratedShare = 0.7F;  // Of the expected hits.
constexpr float kPriorHits = 1.5F;
constexpr float kHitMemory = 0.97F;

float flag(bool value) { return value ? 1.0F : 0.0F; }

}  // namespace

EdgeModel::EdgeModel(bool with_draft_model)
    : with_draft_model_(with_draft_model), weights_(with_draft_model ? kWeightsWithModel : kWeightsWithoutModel) {}

bool EdgeModel::considers(const Candidate& candidate) const {
  const bool only_from_model = candidate.model > 0 && candidate.match_count == 0 && candidate.recycled[0] == 0 &&
                               candidate.recycled[1] == 0 && !candidate.forced;
  return with_draft_model_ || !only_from_model;
}

EdgeModel::Weights EdgeModel::features(const Candidate& candidate) const {
  const float model = with_draft_model_ ? candidate.model : 0;
  const float length = std::log1p(static_cast<float>(candidate.match_length)) / 2;
  const float share = candidate.match_share;
  const auto [after_token, after_pair] = candidate.recycled;
  return {1,
          std::log1p(model * 1000) / 4,
          std::sqrt(model),
          model,
          -std::log(1.001F - model) / 4,
          flag(candidate.match_count > 0),
          length,
          share,
          share * length,
          std::log1p(static_cast<float>(candidate.match_count)) / 2,
          flag(with_draft_model_ && candidate.model_first),
          share * length * model,
          flag(after_token > 0),
          after_token,
          flag(after_pair > 0),
          after_pair,
          std::sqrt(after_token),
          std::pow(after_pair, 8.0F),
          flag(candidate.forced),
          flag(candidate.forced_for_sure)};
}

EdgeModel::Probabilities EdgeModel::probabilities(const Candidates& candidates) const {
  Probabilities odds{};
  float total = 1;  // None of them.
  for (size_t i = 0; const Candidate& candidate : candidates.all()) {
    if (considers(candidate)) {
      const Weights values = features(candidate);
      odds[i] = std::exp(std::min(std::inner_product(values.begin(), values.end(), weights_.begin(), 0.0F), 30.0F));
    }
    total += odds[i++];
  }
  for (float& value : odds) value /= total;
  return odds;
}

void EdgeModel::score(Candidates& candidates) const {
  const Probabilities values = probabilities(candidates);
  const float trust = std::min((hits_ + kPriorHits) / (kToleratedShare * expected_hits_ + kPriorHits), 1.0F);
  for (size_t i = 0; Candidate & candidate : candidates.all()) {
    candidate.probability = trust * std::min(values[i++], kSurest);
  }
}

float EdgeModel::learn(const Candidates& candidates, TokenId picked, float rate) {
  const Probabilities predicted = probabilities(candidates);
  const auto best = std::ranges::max_element(predicted);
  hits_ = kHitMemory * hits_ + flag(*best > 0 && candidates.all()[best - predicted.begin()].token == picked);
  expected_hits_ = kHitMemory * expected_hits_ + *best;
  float likelihood = 1 - std::accumulate(predicted.begin(), predicted.end(), 0.0F);
  for (size_t i = 0; const Candidate& candidate : candidates.all()) {
    const float probability = predicted[i++];
    if (!considers(candidate)) continue;
    if (candidate.token == picked) likelihood = probability;
    const Weights values = features(candidate);
    for (int f = 0; f < kFeatures; ++f)
      weights_[f] += rate * (flag(candidate.token == picked) - probability) * values[f];
  }
  return -std::log(std::max(likelihood, 1e-6F));
}

}  // namespace coppice
