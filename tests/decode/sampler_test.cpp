#include "decode/sampler.h"

#include <numeric>

#include "format/random_values.h"
#include "format/support.h"

namespace coppice {
namespace {

// Whether draws over many seeds and positions fit the weights, by a chi-squared test at about five sigma.
testing::AssertionResult draws_fit(Sampling sampling, const std::vector<float>& logits, std::vector<double> weights) {
  constexpr int kSeeds = 200;
  constexpr int kPositions = 100;
  Sampler sampler(static_cast<int>(logits.size()));
  std::vector<int> counts(logits.size());
  for (sampling.seed = 0; sampling.seed < kSeeds; ++sampling.seed) {
    sampler.start(sampling, {});
    for (int i = 0; i < kPositions; ++i) {
      ++counts[sampler.sample(logits)];
      sampler.accept(0);
    }
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double chi_squared = 0;
  int cells = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double expected = weights[i] / total * kSeeds * kPositions;
    if (expected == 0 && counts[i] > 0) return testing::AssertionFailure() << "token " << i << " was drawn";
    if (expected == 0) continue;
    chi_squared += std::pow(counts[i] - expected, 2) / expected;
    ++cells;
  }
  if (chi_squared < cells + 5 * std::sqrt(2.0 * cells) + 5) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "chi-squared is " << chi_squared << " over " << cells << " tokens";
}

TEST(Sampler, FrequenciesMatchTheSoftmax) {
  std::mt19937 random(5);
  const auto logits = normal_values(random, 131);
  for (const float temperature : {0.7F, 1.0F, 2.0F}) {
    std::vector<double> weights(logits.size());
    std::ranges::transform(logits, weights.begin(), [&](float logit) { return std::exp(logit / temperature); });
    EXPECT_TRUE(draws_fit({.temperature = temperature}, logits, weights)) << temperature;
  }
}

TEST(Sampler, FiltersKeepWhatTransformersKeeps) {
  std::vector<float> logits = {5, 40, 10, 25, 20};
  for (float& logit : logits) logit = std::log(logit);
  EXPECT_TRUE(draws_fit({.top_k = 2}, logits, {0, 40, 0, 25, 0}));
  EXPECT_TRUE(draws_fit({.top_k = 99}, logits, {5, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_fit({.top_p = 0.7F}, logits, {0, 40, 0, 25, 20}));
  EXPECT_TRUE(draws_fit({.top_p = 0}, logits, {0, 1, 0, 0, 0}));
  EXPECT_TRUE(draws_fit({.min_p = 0.2F}, logits, {0, 40, 10, 25, 20}));
  // Top-p sees the mass that top-k left, and the temperature comes before both.
  EXPECT_TRUE(draws_fit({.top_k = 3, .top_p = 0.7F}, logits, {0, 40, 0, 25, 0}));
  EXPECT_TRUE(draws_fit({.temperature = 0.5F, .top_p = 0.7F}, logits, {0, 1600, 0, 625, 0}));
}

TEST(Sampler, PenaltiesCountThePromptTheReplyAndTheDraftedPath) {
  Sampler sampler(5);
  sampler.start({.temperature = 0, .repetition_penalty = 2, .presence_penalty = 0.5F, .frequency_penalty = 0.25F},
                std::array{0, 0, 4});
  sampler.accept(1);
  const Ranking ranking = sampler.rank(std::vector<float>{8, 8, 8, 8, -8}, std::array{1, 2}, 5);
  EXPECT_THAT(std::vector(ranking.tokens().begin(), ranking.tokens().end()),
              testing::ElementsAre(testing::FieldsAre(3, 8), testing::FieldsAre(0, 4), testing::FieldsAre(2, 3.25F),
                                   testing::FieldsAre(1, 3), testing::FieldsAre(4, -16)));
}

TEST(Shortlist, SumsItsWeightsAtAnyLength) {
  std::mt19937 random(3);
  for (const size_t count : {1, 3, 4, 130, 512}) {
    Shortlist shortlist{{}, std::vector<float>(count)};
    for (float& logit : shortlist.logits) logit = std::normal_distribution<float>(-5, count == 130 ? 40 : 2)(random);
    if (count > 1) shortlist.logits.back() = -INFINITY;
    double total = 0;
    for (const double logit : shortlist.logits) total += std::exp(logit);
    EXPECT_NEAR(shortlist.log_total(), std::log(total), 1e-5) << count;
  }
}

TEST(Sampler, ADrafterForeseesTheDraw) {
  std::mt19937 random(6);
  Sampler sampler(300);
  sampler.start({.top_k = 50, .top_p = 0.9F, .repetition_penalty = 1.3F, .frequency_penalty = 0.4F, .seed = 9},
                std::array{1});
  const auto logits = normal_values(random, 300, 2);
  std::vector<TokenId> drafted;
  while (drafted.size() < 30) drafted.push_back(sampler.rank(logits, drafted, Ranking::kMaxSize).tokens()[0].token);
  for (const TokenId token : drafted) {
    ASSERT_EQ(sampler.sample(logits), token);
    sampler.accept(token);
  }
}

TEST(Sampler, GreedyTakesTheLowestIdOfATieAndIgnoresPadding) {
  Sampler sampler(3);
  sampler.start({.temperature = 0}, {});
  EXPECT_EQ(sampler.sample(std::vector<float>{1, 2, 2, 9}), 1);
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "not finite", [&] { sampler.sample(std::vector<float>(3, NAN)); }));
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "top_p", [&] { sampler.start({.top_p = 1.5F}, {}); }));
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "temperature", [&] { sampler.start({.temperature = NAN}, {}); }));
}

}  // namespace
}  // namespace coppice
