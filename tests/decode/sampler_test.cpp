#include "decode/sampler.h"

#include <numeric>

#include "decode/dry.h"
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

std::vector<float> logits_of(std::vector<float> weights) {
  for (float& weight : weights) weight = std::log(weight);
  return weights;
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
  const std::vector<float> logits = logits_of({5, 40, 10, 25, 20});
  EXPECT_TRUE(draws_fit({.top_k = 2}, logits, {0, 40, 0, 25, 0}));
  EXPECT_TRUE(draws_fit({.top_k = 99}, logits, {5, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_fit({.top_p = 0.7F}, logits, {0, 40, 0, 25, 20}));
  EXPECT_TRUE(draws_fit({.top_p = 0}, logits, {0, 1, 0, 0, 0}));
  EXPECT_TRUE(draws_fit({.min_p = 0.2F}, logits, {0, 40, 10, 25, 20}));
  // Top-p sees the mass that top-k left, and the temperature comes before both.
  EXPECT_TRUE(draws_fit({.top_k = 3, .top_p = 0.7F}, logits, {0, 40, 0, 25, 0}));
  EXPECT_TRUE(draws_fit({.temperature = 0.5F, .top_p = 0.7F}, logits, {0, 1600, 0, 625, 0}));
}

TEST(FilterChain, KeepsWhatEachStepDefines) {
  using enum SamplerStep;
  const std::vector<float> logits = logits_of({5, 40, 10, 25, 20});
  // The entropy is 1.42 nats, and the surprises are 3.00, 0.92, 2.30, 1.39 and 1.61.
  EXPECT_TRUE(draws_fit({.typical_p = 0.4F}, logits, {0, 0, 0, 25, 20}));
  // The logits' standard deviation is 0.73, and e to that power is 2.08.
  EXPECT_TRUE(draws_fit({.top_n_sigma = 1}, logits, {0, 40, 0, 25, 20}));
  EXPECT_TRUE(draws_fit({.xtc_probability = 1, .xtc_threshold = 0.22F}, logits, {5, 0, 10, 25, 20}));
  EXPECT_TRUE(draws_fit({.xtc_probability = 1, .xtc_threshold = 0.3F}, logits, {5, 40, 10, 25, 20}));
  EXPECT_TRUE(draws_fit({.top_k = 2, .xtc_probability = 0.35F}, logits, {0, 40, 0, 60, 0}));
  // Two tokens of 40 and 10 have 0.722 of the greatest entropy, so the temperature is 0.5 + 0.722^2.
  EXPECT_TRUE(draws_fit({.dynatemp_range = 0.5F, .dynatemp_exponent = 2}, logits_of({40, 10}), {3.887, 1}));
  // The order is the request's, and a step that it leaves out is not taken.
  EXPECT_TRUE(draws_fit({.temperature = 0.5F, .top_p = 0.7F, .steps = {{kTopP, kTemperature}}}, logits,
                        {0, 1600, 0, 625, 400}));
  EXPECT_TRUE(
      draws_fit({.temperature = 0.5F, .top_p = 0.7F, .steps = {{kTemperature, kTopP}}}, logits, {0, 1600, 0, 625, 0}));
  EXPECT_TRUE(draws_fit({.temperature = 0, .top_k = 1, .min_p = 0.2F, .steps = std::vector{kMinP}}, logits,
                        {0, 40, 10, 25, 20}));
}

// Of the tokens that are drawn from Zipf's law, the mean of measure(probability).
template <class Measure>
double mean_on_zipf(const Sampling& sampling, const Measure& measure) {
  constexpr int kDraws = 1000;
  std::vector<float> weights(200);
  for (size_t rank = 0; rank < weights.size(); ++rank) weights[rank] = std::pow(static_cast<float>(rank + 1), -1.2F);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const std::vector<float> logits = logits_of(weights);
  Sampler sampler(200);
  sampler.start(sampling, {});
  double sum = 0;
  for (int i = 0; i < kDraws; ++i) {
    const TokenId token = sampler.sample(logits);
    sampler.accept(token);
    sum += measure(weights[token] / total);
  }
  return sum / kDraws;
}

TEST(FilterChain, MirostatAndAdaptivePSteerToTheirTargets) {
  const auto surprise = [](double probability) { return -std::log2(probability); };
  // Mirostat measures among the tokens that it keeps, where each is likelier. The ten likeliest have an entropy of
  // 2.68 bits among themselves, and a mean surprise of 3.33 among all. For thirty that is 3.70 and 4.03.
  for (const int version : {1, 2}) {
    EXPECT_NEAR(mean_on_zipf({.mirostat = version, .mirostat_tau = 2.68F}, surprise), 3.33, 0.1);
    EXPECT_NEAR(mean_on_zipf({.mirostat = version, .mirostat_tau = 3.70F}, surprise), 4.03, 0.1);
  }
  const auto among_four = [](double probability) { return probability / 0.49; };  // The likeliest have that much.
  // Adaptive-p settles at the mean m that an aim of twice the target less m gives. The four have 0.53, 0.23, 0.14 and
  // 0.1.
  EXPECT_NEAR(mean_on_zipf({.top_k = 4, .adaptive_target = 0.25F}, among_four), 0.211, 0.02);
  EXPECT_NEAR(mean_on_zipf({.top_k = 4, .adaptive_target = 0.4F}, among_four), 0.403, 0.02);
}

TEST(Dry, PenalisesTheTokenThatExtendsARepeat) {
  using testing::ElementsAre;
  using testing::FieldsAre;
  const std::array<std::string_view, 8> pieces = {"a", "b", "c", "d", "e", "f:", "g", "h"};
  Sampling sampling{.dry_multiplier = 2, .dry_base = 3, .piece_of = [&](TokenId token) { return pieces[token]; }};
  const std::vector<TokenId> text = {0, 1, 2, 3, 1, 2, 4, 2, 6, 1, 2, 5, 0, 1, 2};
  EXPECT_THAT(dry_penalties(sampling, text), ElementsAre(FieldsAre(3, 6), FieldsAre(4, 2), FieldsAre(5, 2)));
  sampling.dry_sequence_breakers = {":"};
  EXPECT_THAT(dry_penalties(sampling, text), ElementsAre(FieldsAre(3, 6), FieldsAre(4, 2)));
  sampling.dry_sequence_breakers = {":a"};  // Across two tokens.
  EXPECT_THAT(dry_penalties(sampling, text), ElementsAre(FieldsAre(3, 2), FieldsAre(4, 2), FieldsAre(5, 2)));
  sampling.dry_penalty_last_n = 10;
  EXPECT_THAT(dry_penalties(sampling, text), ElementsAre(FieldsAre(5, 2)));
  EXPECT_THAT(dry_penalties({.dry_multiplier = 1, .dry_base = 100}, std::vector<TokenId>(500)),
              ElementsAre(FieldsAre(0, 1e30F)));
}

TEST(Sampler, PenaltiesForgetAllButTheLastTokens) {
  Sampler sampler(4);
  sampler.start({.temperature = 0, .repetition_penalty = 2, .frequency_penalty = 1, .repeat_last_n = 2}, std::array{0});
  for (const TokenId token : {1, 2, 2, 3}) sampler.accept(token);
  const Ranking ranking = sampler.rank(std::vector<float>{9, 8, 8, 6}, {}, 4);
  EXPECT_THAT(std::vector(ranking.tokens().begin(), ranking.tokens().end()),
              testing::ElementsAre(testing::FieldsAre(0, 9), testing::FieldsAre(1, 8), testing::FieldsAre(2, 3),
                                   testing::FieldsAre(3, 2)));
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
