#include "experts/prefetcher.h"

namespace coppice {
namespace {

constexpr size_t kScoredGuesses = 2;  // Even while none is read, so that guessing can resume.
constexpr float kLeastGuessedChance = 0.2F;

}  // namespace

void weigh_experts(std::span<const Route> routes, std::span<float> weights) {
  std::ranges::fill(weights, -1.0F);
  for (const auto [expert, weight] : routes) weights[expert] = std::max({0.0F, weights[expert], std::abs(weight)});
}

std::span<const int> Prefetcher::guess(const Question& question, const UseForecast& forecast) {
  const size_t reads = look_ahead_.pays() ? question.most : 0;
  layer_ = question.layer;
  weights_.resize(question.experts);
  weigh_experts(question.routes, weights_);
  rank(LookAhead::kRouter, question, question.least_weight, std::max(reads, kScoredGuesses));
  for (int expert = 0; expert < question.experts; ++expert) weights_[expert] = forecast.next_chance(layer_, expert);
  rank(LookAhead::kHistory, question, kLeastGuessedChance, std::max(reads, kScoredGuesses));
  const std::span best(guessed_[look_ahead_.better_source()]);
  return best.first(std::min(reads, best.size()));
}

void Prefetcher::rank(LookAhead::Source source, const Question& question, float least_weight, size_t most) {
  std::vector<int>& experts = guessed_[source];
  experts.clear();
  for (int expert = 0; expert < question.experts; ++expert) {
    if (weights_[expert] >= least_weight && question.is_missing(expert)) experts.push_back(expert);
  }
  std::ranges::sort(experts, std::greater(), [&](int expert) { return weights_[expert]; });
  experts.resize(std::min(experts.size(), most));
}

void Prefetcher::judge(int layer, std::span<const float> weights) {
  if (layer != layer_) return;
  for (const auto source : {LookAhead::kRouter, LookAhead::kHistory}) {
    for (const int expert : guessed_[source]) look_ahead_.scored(source, weights[expert] >= 0);
    guessed_[source].clear();
  }
}

}  // namespace coppice
