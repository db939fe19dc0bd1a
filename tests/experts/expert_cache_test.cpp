#include "experts/expert_cache.h"

#include <numeric>
#include <random>
#include <set>

#include "backend/deferred_gpu.h"
#include "base/hash.h"
#include "experts/link.h"
#include "experts/prefetcher.h"
#include "format/support.h"

namespace coppice {
namespace {

constexpr size_t kBytes = 8192;
constexpr int kLayers = 4;
constexpr int kExperts = 12;
constexpr int kActive = 3;

using Routes = std::vector<Route>;

// On a disk whose reads take uneven times, and where each byte says which expert it belongs to.
class ExpertCacheTest : public testing::Test {
 protected:
  void open(int slots, float skip_below = 0, int host_experts = 0) {
    cache_.reset();
    copies_ = {};
    copies_ = backend_->allocate(kExperts * kBytes);
    const auto read = [this](uint64_t offset, std::span<std::byte> out) {
      std::ranges::fill(out, std::byte{0xFF});
      std::this_thread::sleep_for(std::chrono::microseconds(mix64(reads_++) % 200));
      if (offset == broken_offset_) fail(ErrorKind::kIo, "bad sector");
      std::ranges::fill(out, static_cast<std::byte>(offset / kBytes));
    };
    cache_ = make_expert_cache(*backend_, read,
                               StreamingOptions{(kExperts + slots) * kBytes, skip_below, [this] { return spare_; },
                                                host_.get(), host_experts * kBytes});
    for (uint64_t layer = 0; layer < kLayers; ++layer) {
      std::vector<ExpertRange> ranges;
      ranges.reserve(kExperts);
      for (int expert = 0; expert < kExperts; ++expert)
        ranges.push_back({(layer * kExperts + expert) * kBytes, kBytes});
      cache_->add_layer(ranges, kBytes, kActive);
    }
  }

  Routes random_routes(int rows) {
    Routes routes;
    std::array<int, kExperts> experts{};
    std::iota(experts.begin(), experts.end(), 0);
    for (int row = 0; row < rows; ++row) {
      std::ranges::shuffle(experts, random_);
      for (int i = 0; i < kActive; ++i) routes.push_back({experts[i], 0.3F});
    }
    return routes;
  }

  // The experts of the requested layer, as they were given. As a layer would, it only queues work on them, and waits
  // when it needs the next layer's routes.
  std::vector<int> take(int layer, bool in_order) {
    std::vector<int> given;
    for (ExpertWave wave = cache_->next_wave(in_order); !wave.experts.empty(); wave = cache_->next_wave(in_order)) {
      EXPECT_FALSE(wave.on_host && in_order);
      for (const auto [expert, start] : wave.experts) {
        const auto copy = copies_.as<float>(given.size() * kBytes);
        if (wave.on_host) {
          backend_->write(host_->view(start.as<const float>(), kBytes / sizeof(float)), copy);
        } else {
          backend_->copy(start.as<const float>(), kBytes / sizeof(float), copy);
        }
        given.push_back(expert);
      }
    }
    const auto bytes = backend_->view(copies_.as<std::byte>(), given.size() * kBytes);
    for (size_t i = 0; i < given.size(); ++i) {
      const auto expected = static_cast<std::byte>(layer * kExperts + given[i]);
      EXPECT_EQ(std::ranges::count(bytes.subspan(i * kBytes, kBytes), expected), kBytes);
    }
    return given;
  }

  ExpertStats pass(const Routes& routes) {
    const ExpertStats before = cache_->stats();
    cache_->begin_pass();
    for (int layer = 0; layer < kLayers; ++layer) {
      cache_->request(layer, routes, false);
      take(layer, false);
    }
    return cache_->stats() - before;
  }

  void check_random_passes(int slots) {
    for (int step = 0; step < 40; ++step) {
      const bool is_prompt = step % 5 == 4;
      cache_->begin_pass();
      Routes next = random_routes(is_prompt ? 9 : 1 + step % 3);
      for (int layer = 0; layer < kLayers; ++layer) {
        const Routes routes = std::exchange(next, random_routes(static_cast<int>(next.size()) / kActive));
        cache_->request(layer, routes, is_prompt);
        if (layer + 1 < kLayers) cache_->guess(layer + 1, random_() % 4 == 0 ? random_routes(1) : next);
        std::vector<int> given = take(layer, is_prompt);
        if (!is_prompt) std::ranges::sort(given);
        std::set<int> expected;
        for (const Route& route : routes) expected.insert(route.expert);
        ASSERT_THAT(given, testing::ElementsAreArray(expected)) << slots << " slots, step " << step;
        std::this_thread::sleep_for(std::chrono::microseconds(300));  // The next layer's mixer.
      }
      ASSERT_LE(backend_->bytes_in_use(), (kExperts + slots) * kBytes);
    }
  }

  const Routes usual_ = {{1, 0.5F}, {4, 0.4F}, {7, 0.1F}};
  std::mt19937 random_{5};
  std::atomic<uint64_t> reads_ = 0;
  std::atomic<uint64_t> broken_offset_ = -1;
  int64_t spare_ = 1 << 30;
  std::unique_ptr<Backend> backend_ = make_backend("reference");
  std::unique_ptr<Backend> host_ = make_backend("cpu", 1);
  Buffer copies_;
  std::unique_ptr<ExpertCache> cache_;
};

TEST_F(ExpertCacheTest, GivesEachExpertOnceAndWholeAtAnySizeWhateverWasGuessed) {
  for (const int slots : {3, 5, 20, 48}) {
    open(slots);
    check_random_passes(slots);
  }
}

TEST_F(ExpertCacheTest, AGpuInUnifiedMemoryNeverHasASlotOverwrittenUnderIt) {
  backend_ = make_test_backend("unified");
  for (const int slots : {3, 5, 20}) {
    open(slots);
    check_random_passes(slots);
  }
}

TEST_F(ExpertCacheTest, AGpuGetsEachExpertWholeAndThoseThatRamKeepsAreReadOnce) {
  backend_ = make_test_backend("separate");
  for (const auto& [slots, host_experts] : {std::pair{3, 48}, {5, 0}, {20, 17}, {20, 48}}) {
    open(slots, 0, host_experts);
    check_random_passes(slots);
  }
  for (int expert = 0; expert < kExperts; expert += kActive) pass({{expert, 1}, {expert + 1, 1}, {expert + 2, 1}});
  const uint64_t reads = reads_;
  const ExpertStats before = cache_->stats();
  check_random_passes(20);
  EXPECT_EQ(reads_, reads);
  const ExpertStats more = cache_->stats() - before;
  EXPECT_GT(more.misses, 0U);
  EXPECT_GE(more.bytes_read, (more.misses - more.on_host) * kBytes);
}

TEST_F(ExpertCacheTest, AGuessCrossesAnIdleLinkAheadOfItsTurn) {
  backend_ = make_test_backend("separate");
  open(8, 0, 48);
  for (int first = 0; first < 4 * kExperts; first += kActive) {
    const int expert = first % kExperts;
    const std::vector<Route> routes = {{expert, 1}, {expert + 1, 1}, {expert + 2, 1}};
    cache_->begin_pass();
    for (int layer = 0; layer < kLayers; ++layer) {
      cache_->request(layer, routes, false);
      if (layer + 1 < kLayers) cache_->guess(layer + 1, routes);
      EXPECT_EQ(take(layer, false).size(), routes.size());
      std::this_thread::sleep_for(std::chrono::milliseconds(5));  // The link is idle meanwhile.
    }
  }
  EXPECT_GT(cache_->stats().foreseen, 20U);
}

TEST_F(ExpertCacheTest, RamGivesUpEarlyExpertsForThoseInUse) {
  backend_ = make_test_backend("separate");
  open(3, 0, 16);
  for (int expert = 0; expert < kExperts; expert += kActive) pass({{expert, 1}, {expert + 1, 1}, {expert + 2, 1}});
  for (int token = 0; token < 30; ++token) pass(usual_);
  const uint64_t reads = reads_;
  pass(usual_);
  EXPECT_EQ(reads_, reads);
}

TEST_F(ExpertCacheTest, OverASlowLinkMissesRunOnTheHostAndTheCacheStillFills) {
  backend_ = make_test_backend("separate");
  auto& driver = dynamic_cast<DeferredDriver&>(*backend_->uploads());
  driver.finish_time = std::chrono::milliseconds(200);
  open(20, 0, 48);
  driver.finish_time = {};
  if (cache_->host() == nullptr) GTEST_SKIP() << "this instruction set's experts have other bits than a GPU's";
  EXPECT_GT(pass(usual_).on_host, 0U);
  for (int token = 0; token < 1000 && pass(usual_).misses > 0;) ++token;
  EXPECT_EQ(pass(usual_).misses, 0U);
}

TEST(Link, SharesMissesWithTheHostSoThatBothEndTogether) {
  EXPECT_EQ(misses_to_upload(6, 0, 1, 1), 3);
  EXPECT_EQ(misses_to_upload(6, 0, 4, 1), 1);
  EXPECT_EQ(misses_to_upload(6, 3, 4, 1), 0);
  EXPECT_EQ(misses_to_upload(6, 0, 1, 7), 6);
}

TEST_F(ExpertCacheTest, HitsEvenWhenSmallerThanOneTokensExperts) {
  open(8);
  for (int token = 0; token < 5; ++token) pass(usual_);
  EXPECT_GE(pass(usual_).hits, 5U);  // Evicting the least recently used would give none.
}

TEST(UseForecast, ExpectsWhatTokensThatStartedAlikeWentOnToUse) {
  UseForecast forecast;
  for (int layer = 0; layer < 2; ++layer) forecast.add_layer(8, 1);
  for (const int expert : {1, 2, 2, 2, 2}) {
    forecast.observe(0, Routes{{expert, 1}});
    forecast.observe(1, Routes{{expert + 4, 1}});
  }
  forecast.observe(0, Routes{{1, 1}});
  forecast.stand_at(0);
  EXPECT_GT(forecast.next_chance(1, 5), 0.8);
  EXPECT_LT(forecast.next_chance(1, 6), 0.2);
}

TEST_F(ExpertCacheTest, OldUsesFade) {
  open(15);
  for (int token = 0; token < 60; ++token) pass(usual_);
  const Routes new_topic = {{0, 0.3F}, {2, 0.3F}, {3, 0.3F}};
  for (int token = 0; token < 25; ++token) pass(new_topic);
  EXPECT_EQ(pass(new_topic).misses, 0U);
}

TEST_F(ExpertCacheTest, RejectedRowsDoNotCountAsUses) {
  open(15);
  Routes drafted = usual_;
  for (int row = 0; row < 3; ++row) drafted.insert(drafted.end(), {{0, 0.3F}, {2, 0.3F}, {3, 0.3F}});
  for (int token = 0; token < 5; ++token) pass(drafted);
  EXPECT_EQ(pass(usual_).misses, 0U);
}

TEST_F(ExpertCacheTest, AFailedReadEndsThePassAndLeavesNoTrace) {
  open(20);
  broken_offset_ = (2 * kExperts + 4) * kBytes;
  EXPECT_TRUE(is_refused(ErrorKind::kIo, "bad sector", [&] { pass(usual_); }));
  EXPECT_TRUE(is_refused(ErrorKind::kIo, "bad sector", [&] { pass(usual_); }));
  broken_offset_ = -1;
  EXPECT_GE(pass(usual_).misses, 4U);
  EXPECT_EQ(pass(usual_).misses, 0U);
}

TEST_F(ExpertCacheTest, SlotsGiveWayToOtherMemoryAndComeBack) {
  open(20);
  pass(usual_);
  {
    const Buffer kv = backend_->allocate(12 * kBytes);
    EXPECT_EQ(cache_->slots(), 8);
    pass(usual_);
    EXPECT_EQ(backend_->bytes_in_use(), (kExperts + 20) * kBytes);
  }
  pass(usual_);
  EXPECT_EQ(cache_->slots(), 20);
}

TEST_F(ExpertCacheTest, ShrinksWhenTheSystemRunsShort) {
  open(20);
  pass(usual_);
  spare_ = -6 * static_cast<int64_t>(kBytes);
  while (cache_->slots() == 20) pass(usual_);
  EXPECT_EQ(cache_->slots(), 14);
}

TEST_F(ExpertCacheTest, SkipsOnlyLightMisses) {
  open(20, 0.2F);
  const ExpertStats cold = pass(usual_);
  EXPECT_EQ(cold.skipped, 4U);
  EXPECT_EQ(cold.bytes_read, 8 * kBytes);
  const Routes reversed = {{1, 0.1F}, {4, 0.1F}, {7, 0.8F}};
  EXPECT_EQ(pass(reversed).skipped, 0U);
}

TEST(LookAhead, GuessesOnlyIntoIdleTimeAndOnlyWhileRight) {
  LookAhead look_ahead;
  for (int i = 0; i < 200; ++i) look_ahead.timed(4e-3, 0.2e-3);
  EXPECT_EQ(look_ahead.guesses(1, 1e-3), 3);
  EXPECT_EQ(look_ahead.guesses(6, 1e-3), 0);
  for (int i = 0; i < 50; ++i) look_ahead.scored(LookAhead::kRouter, false);
  EXPECT_EQ(look_ahead.better_source(), LookAhead::kHistory);
  for (int i = 0; i < 50; ++i) look_ahead.scored(LookAhead::kHistory, false);
  EXPECT_EQ(look_ahead.guesses(1, 1e-3), 0);
}

}  // namespace
}  // namespace coppice
