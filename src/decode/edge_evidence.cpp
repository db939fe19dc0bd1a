#include "decode/edge_evidence.h"

#include <cmath>
#include <numeric>

namespace coppice {
namespace {

float flag(bool value) { return value ? 1.0F : 0.0F; }

bool has_cheap_source(const Candidate& candidate) {
  return candidate.match_count > 0 || candidate.recycled[0] > 0 || candidate.recycled[1] > 0 || candidate.forced;
}

// `coverage` grows as the draft model leaves less probability to tokens that are not candidates.
EdgeEvidence::Weights features_of(const Candidate& candidate, const ModelOpinion& opinion, float coverage) {
  const float model = opinion.noisy;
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
          flag(opinion.first),
          share * length * model,
          flag(after_token > 0),
          after_token,
          flag(after_pair > 0),
          after_pair,
          std::sqrt(after_token),
          std::pow(after_pair, 8.0F),
          std::sqrt(opinion.plain),
          coverage,
          flag(candidate.forced),
          flag(candidate.forced_for_sure)};
}

}  // namespace

EdgeEvidence::EdgeEvidence(const Candidates& candidates, bool with_draft_model) {
  float covered = 0;
  for (const Candidate& candidate : candidates.all()) covered += candidate.model.plain;
  const float coverage = with_draft_model ? -std::log(1.002F - std::min(covered, 1.0F)) / 4 : 0;
  for (size_t index = 0; index < candidates.all().size(); ++index) {
    const Candidate& candidate = candidates.all()[index];
    if (!with_draft_model && !has_cheap_source(candidate)) continue;
    const ModelOpinion opinion = with_draft_model ? candidate.model : ModelOpinion{};
    rows_[size_++] = {index, candidate.token, features_of(candidate, opinion, coverage)};
  }
}

EdgeEvidence::Forecast EdgeEvidence::forecast(const Weights& weights) const {
  Forecast result;
  float total = 1;
  for (const Row& row : rows()) {
    const float logit = std::inner_product(weights.begin(), weights.end(), row.features.begin(), 0.0F);
    result.of[row.index] = std::exp(std::min(logit, 30.0F));
    total += result.of[row.index];
  }
  result.none = 1 / total;
  for (float& odds : result.of) odds *= result.none;
  return result;
}

float EdgeEvidence::likelihood(const Forecast& forecast, TokenId picked) const {
  const auto row = std::ranges::find(rows(), picked, &Row::token);
  return std::max(row == rows().end() ? forecast.none : forecast.of[row->index], 1e-6F);
}

void EdgeEvidence::teach(Weights& weights, const Forecast& forecast, TokenId picked, float rate) const {
  for (const Row& row : rows()) {
    const float step = rate * (flag(row.token == picked) - forecast.of[row.index]);
    for (int i = 0; i < kFeatures; ++i) weights[i] += step * row.features[i];
  }
}

}  // namespace coppice
