#include <gmock/gmock.h>

#include "decode/drafter_record.h"
#include "decode/drafters/suffix_lookup.h"
#include "decode/drafters/token_recycling.h"
#include "decode/edge_model.h"
#include "decode/tree_budget.h"

namespace coppice {
namespace {

Candidates proposals(Drafter& drafter, const std::vector<TokenId>& text) {
  Sampler sampler(100);
  sampler.start({.temperature = 0}, {});
  Candidates candidates;
  drafter.propose({text, 0}, sampler, candidates);
  return candidates;
}

TEST(SuffixLookup, PrefersTheLongestMatchAndForgetsReplacedText) {
  SuffixLookup lookup;
  std::vector<TokenId> text = {1, 2, 3, 50, 9, 3, 60, 8, 1, 2, 3};
  lookup.follow(text, 0);
  const Candidates found = proposals(lookup, text);
  ASSERT_EQ(found.all().size(), 2U);
  EXPECT_EQ(found.all()[0].token, 50);
  EXPECT_EQ(found.all()[0].match_length, 3);
  EXPECT_EQ(found.all()[1].token, 60);
  EXPECT_EQ(found.all()[1].match_length, 1);
  EXPECT_FLOAT_EQ(found.all()[0].match_share + found.all()[1].match_share, 1);

  text = {1, 2, 3, 70, 3};
  lookup.follow(text, 3);
  const Candidates again = proposals(lookup, text);
  ASSERT_EQ(again.all().size(), 1U);
  EXPECT_EQ(again.all()[0].token, 70);
}

TEST(TokenRecycling, ProposesWhatTheTargetLikedAfterTheSameTokens) {
  TokenRecycling recycling;
  Ranking likeliest;
  likeliest.offer(42, std::log(3.0F));
  likeliest.offer(7, 0);
  recycling.observe(std::array{1, 2}, likeliest);
  EXPECT_THAT(proposals(recycling, {5, 1, 2}).entry(42)->recycled, testing::Each(testing::FloatNear(0.75, 1e-5)));
  EXPECT_THAT(proposals(recycling, {9, 2}).entry(7)->recycled, testing::ElementsAre(testing::FloatNear(0.25, 1e-5), 0));
  recycling.forget();
  EXPECT_TRUE(proposals(recycling, {1, 2}).all().empty());
}

TEST(EdgeModel, LearnsToDistrustASourceThatKeepsFailing) {
  for (const bool with_model : {false, true}) {
    EdgeModel edges(with_model);
    Candidates candidates;
    *candidates.entry(1) = {
        .token = 1, .model = {0.95F, 0.95F, true}, .match_length = 20, .match_count = 1, .match_share = 1};
    edges.score(candidates, 0);
    EXPECT_GT(candidates.all()[0].probability, 0.7);
    for (int i = 0; i < 100; ++i) edges.learn(candidates, 0, 2);
    edges.score(candidates, 0);
    EXPECT_LT(candidates.all()[0].probability, 0.1);
  }
}

constexpr TokenId kCopied = 1;
constexpr TokenId kModelled = 2;

// Lookup has a long match, and the draft model prefers another token.
Candidates disagreement() {
  Candidates candidates;
  *candidates.entry(kCopied) = {.token = kCopied, .match_length = 12, .match_count = 1, .match_share = 1};
  candidates.entry(kModelled)->model = {0.8F, 0.6F, true};
  return candidates;
}

TokenId favourite(const EdgeModel& edges, int depth) {
  Candidates candidates = disagreement();
  edges.score(candidates, depth);
  return candidates.likeliest().token;
}

TEST(EdgeModel, OneMistakeEndsAWeakDraftModelsRuleOverLookup) {
  EdgeModel edges(true);
  EXPECT_EQ(favourite(edges, 0), kModelled);
  edges.learn(disagreement(), 0, kCopied);
  for (const int depth : {0, 1, 5, 31}) EXPECT_EQ(favourite(edges, depth), kCopied) << depth;
}

TEST(EdgeModel, TrustsADraftModelOnlyAsDeepAsItIsRight) {
  for (const int horizon : {1, 2, 4, 8}) {
    EdgeModel edges(true);
    for (int depth = 0; depth <= horizon; ++depth) {
      for (int i = 0; i < 3; ++i) edges.learn(disagreement(), depth, depth < horizon ? kModelled : kCopied);
    }
    for (int depth = 0; depth < 12; ++depth) {
      EXPECT_EQ(favourite(edges, depth), depth < horizon ? kModelled : kCopied) << horizon << " " << depth;
    }
  }
}

TEST(DrafterRecord, AFailingDrafterIsRetriedEverMoreRarely) {
  DrafterRecord record;
  std::vector<int> runs_by_thousand(3);
  for (int step = 0; step < 3000; ++step) {
    const bool used = record.skill() > 0.1F;
    runs_by_thousand[step / 1000] += used ? 1 : 0;
    record.step_ended(used);
    if (used) record.tested(false);
  }
  EXPECT_THAT(runs_by_thousand, testing::ElementsAre(testing::Le(40), testing::Le(6), testing::Le(6)));
  EXPECT_GT(runs_by_thousand[2], 0);
}

// A chain in which each token follows with the same probability.
DraftTree chain(float probability) {
  DraftTree tree;
  tree.restart(0);
  for (int node = 0; node >= 0 && node < 40; node = tree.sprout(0))
    tree[node].candidates.entry(1)->probability = probability;
  return tree;
}

// The size that a budget settles on, on a simulated machine whose passes cost `seconds(nodes)`. As in real text,
// some steps have poor drafts.
template <class Seconds>
int settled_size(float probability, const Seconds& seconds, double row_wait = 0) {
  TreeBudget budget({1'000'000'000}, 0);
  std::array trees = {chain(probability), chain(probability / 8)};
  budget.observe_prompt(40, seconds(40));
  int size = 0;
  for (int step = 0; step < 100; ++step) {
    DraftTree& tree = trees[step % 5 == 2 ? 1 : 0];
    std::vector<const DraftTree::Node*> ranked(tree.size());
    for (int node = 0; node < tree.size(); ++node) ranked[node] = &tree[node];
    size = budget.choose(ranked).size;
    float tokens = 0;
    for (int node = 0; node < size; ++node) tokens += tree[node].reach;
    const int emitted = static_cast<int>(tokens + static_cast<float>(step * 7 % 10) / 10);
    budget.observe(size, seconds(size) + size * row_wait, 0, emitted, 0, size * row_wait);
  }
  return size;
}

TEST(TreeBudget, FollowsMeasuredCostAndAcceptance) {
  const auto knee = [](int nodes) { return 0.03 * std::max(1.0, nodes / 4.0); };
  EXPECT_THAT(settled_size(0.8F, knee), testing::AllOf(testing::Ge(3), testing::Le(5)));
  EXPECT_GE(settled_size(0.95F, [](int nodes) { return 0.004 + 0.00001 * nodes; }), 20);
  EXPECT_EQ(settled_size(0.4F, [](int nodes) { return 0.1 * nodes; }), 1);
  EXPECT_EQ(settled_size(0.005F, knee), 1);
}

TEST(EdgeModel, SoonDistrustsASureDrafterThatKeepsFailing) {
  Candidates candidates;
  candidates.entry(1)->model = {1, 1, true};
  EdgeModel edges(true);
  edges.score(candidates, 0);
  EXPECT_GT(candidates.likeliest().probability, 0.9F);
  for (int i = 0; i < 5; ++i) edges.learn(candidates, 0, 2);
  edges.score(candidates, 0);
  EXPECT_LT(candidates.likeliest().probability, 0.4F);
}

TEST(TreeBudget, StandsDownWhenTheDiskIsTheLimit) {
  const auto knee = [](int nodes) { return 0.03 * std::max(1.0, nodes / 4.0); };
  EXPECT_GE(settled_size(0.8F, knee, 0.002), 3);
  EXPECT_EQ(settled_size(0.8F, knee, 0.3), 1);
}

TEST(DraftTree, PrunesToTheLikeliestNodesWithTheBestPathFirst) {
  DraftTree tree;
  tree.restart(9);
  tree[0].candidates.entry(1)->probability = 0.35F;
  tree[0].candidates.entry(2)->probability = 0.6F;
  tree[0].candidates.entry(3)->probability = 0.05F;
  tree[tree.sprout(0)].candidates.entry(4)->probability = 0.5F;
  while (tree.sprout(0) >= 0) continue;
  TokenTree pruned;
  std::array<int, 4> sources{};
  tree.prune(std::array{0, 1, 2, 3}, pruned, sources);
  ASSERT_EQ(pruned.size(), 4);
  EXPECT_EQ(pruned.child(0, 2), 1);
  EXPECT_EQ(pruned.child(1, 4), 2);
  EXPECT_EQ(pruned.child(0, 1), 3);
  EXPECT_EQ(tree[sources[2]].token, 4);
}

}  // namespace
}  // namespace coppice
