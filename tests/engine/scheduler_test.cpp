#include <future>
#include <latch>

#include "benchmark/rule_growth.h"
#include "engine/engine.h"
#include "model/tiny_model.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

class Scheduling : public testing::TestWithParam<const char*> {
 protected:
  Scheduling() {
    ModelInfo info;
    info.spec = tiny_spec(GetParam());
    write_tiny_model(folder_ / "model", Encoding::kQ4, 1, info, Tokenizer::bytes().serialize());
    options_.threads = 1;
    options_.parallel = 4;
    options_.draft_model = folder_ / "model";
  }

  Engine load() { return {folder_ / "model", options_}; }

  Request asking(size_t prompt_tokens, int max_tokens) {
    Request request;
    request.prompt = random_tokens(random_, prompt_tokens);
    request.seed = random_();
    request.max_tokens = max_tokens;
    return request;
  }

  // Alone, cold and without drafts.
  std::vector<TokenId> plain(Request request) {
    request.callbacks = {};
    EngineOptions options;
    options.threads = 1;
    options.tree_size = 1;
    return Engine(folder_ / "model", options).generate(request).tokens;
  }

  // None starts until all are queued.
  static std::vector<std::future<Reply>> start_together(Engine& engine, std::vector<Request> requests) {
    const auto queued = std::make_shared<std::latch>(std::ssize(requests));
    std::vector<std::future<Reply>> futures;
    for (Request& request : requests) {
      request.callbacks.on_accepted = [=](int /*tokens*/) { queued->count_down(); };
      request.callbacks.cancelled = [=, also = request.callbacks.cancelled] { return queued->wait(), also && also(); };
      futures.push_back(std::async(std::launch::async, [&engine, request] { return engine.generate(request); }));
    }
    return futures;
  }

  static std::vector<Reply> together(Engine& engine, std::vector<Request> requests) {
    std::vector<std::future<Reply>> futures = start_together(engine, std::move(requests));
    std::vector<Reply> replies(futures.size());
    std::ranges::transform(futures, replies.begin(), [](auto& future) { return future.get(); });
    return replies;
  }

  TemporaryFolder folder_;
  EngineOptions options_;
  std::mt19937 random_{9};
};

// Allows only even tokens, and needs preparing before every third.
class SlowConstraint final : public TokenConstraint {
 public:
  explicit SlowConstraint(std::function<void()> on_prepare) : on_prepare_(std::move(on_prepare)) {}

  void accept(TokenId /*token*/) override { ++accepted_; }
  bool is_over() const override { return false; }
  bool allows(std::span<const TokenId> /*drafted*/, TokenId token) override { return token % 2 == 0; }
  Forced forced(std::span<const TokenId> /*drafted*/) override { return {}; }
  bool is_ready(std::span<const TokenId> drafted) override {
    return !on_prepare_ || accepted_ + drafted.size() < ready_;
  }
  std::span<const uint32_t> mask(std::span<const TokenId> drafted) override {
    EXPECT_TRUE(is_ready(drafted));
    return evens_;
  }
  void prepare() override {
    on_prepare_();
    ready_ = accepted_ + 3;
  }

 private:
  std::function<void()> on_prepare_;
  std::vector<uint32_t> evens_ = std::vector<uint32_t>(ceil_div(kTinyVocab, 32), 0x55555555);
  size_t accepted_ = 0;
  size_t ready_ = 1;
};

TEST_P(Scheduling, AConstraintIsPreparedOnItsOwnThreadWhileOthersGoOn) {
  options_.tree_size = 8;
  Engine engine = load();
  Request request = asking(20, 30);
  const Request other = asking(5, 3);
  int times = 0;
  request.constraint = std::make_shared<SlowConstraint>([&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (times++ == 0) {
      EXPECT_EQ(engine.generate(other).tokens, plain(other));
    }
  });
  const std::vector<TokenId> tokens = engine.generate(request).tokens;
  EXPECT_EQ(times, 10);
  request.constraint = std::make_shared<SlowConstraint>(nullptr);
  EXPECT_EQ(tokens, plain(request));

  request.constraint = std::make_shared<SlowConstraint>([] { throw std::range_error("too much"); });
  EXPECT_THROW(engine.generate(request), std::range_error);
  EXPECT_EQ(engine.generate(other).tokens, plain(other));
}

// Under a rule the trees depend on the drafter's logits alone, so equal counts of passes show an equal state.
TEST_P(Scheduling, ATrainedDrafterDraftsAlikeInABatchAndFromThePrefixCache) {
  std::vector requests = {asking(150, 50), asking(3, 50), asking(40, 50)};
  for (Request& request : requests) request.sampling.temperature = 4;  // The shared noise makes even random drafts hit.
  for (const ModelInfo& info : tiny_drafters(tiny_spec(GetParam()))) {
    const DrafterSpec& spec = info.drafter.value();
    SCOPED_TRACE(spec.kind());
    options_.draft_model = folder_ / spec.kind();
    write_tiny_model(folder_ / spec.kind(), Encoding::kQ4, 3, info);
    options_.tree_size = 32;
    options_.growth = growth_by({1, spec.is_dflash() && !spec.weaver ? 0 : 3});
    Engine engine = load();
    const std::vector<Reply> batch = together(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      engine.reset();
      const Reply alone = engine.generate(requests[i]);
      EXPECT_EQ(batch[i].tokens, plain(requests[i]));
      EXPECT_EQ(alone.tokens, batch[i].tokens);
      EXPECT_EQ(alone.target_passes, batch[i].target_passes);
      EXPECT_GT(alone.accepted_tokens, 0);

      Request next = requests[i];
      next.prompt.insert(next.prompt.end(), alone.tokens.begin(), alone.tokens.end());
      next.prompt.push_back(1);
      const Reply cached = engine.generate(next);
      EXPECT_EQ(cached.cached_tokens, std::ssize(next.prompt) - 2);
      engine.reset();
      const Reply cold = engine.generate(next);
      EXPECT_EQ(cached.tokens, cold.tokens);
      EXPECT_EQ(cached.target_passes, cold.target_passes);
    }
  }
}

TEST_P(Scheduling, ARequestGivesTheSameTokensInABatchEvenIfMemoryRunsShort) {
  const std::vector requests = {asking(5, 330), asking(20, 330), asking(130, 30),
                                asking(9, 1),   asking(70, 330), asking(3, 40)};
  std::vector<std::vector<TokenId>> expected(requests.size());
  std::ranges::transform(requests, expected.begin(), [&](const Request& request) { return plain(request); });
  options_.context = 640;
  options_.tree_size = 12;
  for (const uint64_t memory : {uint64_t{0}, load().memory_plan().total()}) {
    options_.memory = options_.gpu_memory = memory;
    Engine engine = load();
    for (size_t i = 0; const Reply& reply : together(engine, requests))
      EXPECT_EQ(reply.tokens, expected[i++]) << memory;
  }
}

TEST_P(Scheduling, TheNextTurnReusesTheLastEvenIfThatEndedOtherwiseOrAnotherCameBetween) {
  options_.tree_size = 16;
  Engine engine = load();
  Request turn = asking(300, 20);
  turn.checkpoints = {290};
  const Reply first = engine.generate(turn);
  engine.generate(asking(40, 5));

  Request longer = turn;
  std::ranges::copy(first.tokens, std::back_inserter(longer.prompt));
  longer.prompt.push_back(7);
  const Reply continued = engine.generate(longer);
  EXPECT_EQ(continued.cached_tokens, 319);
  EXPECT_EQ(continued.tokens, plain(longer));

  longer.prompt[295] = (longer.prompt[295] + 1) % kTinyVocab;
  const Reply diverged = engine.generate(longer);
  EXPECT_GE(diverged.cached_tokens, 290);
  EXPECT_EQ(diverged.tokens, plain(longer));
}

TEST_P(Scheduling, ALongPromptHoldsUpNeitherAReplyNorAShortPrompt) {
  Engine engine = load();
  int turn = 0;  // The engine's thread asks each request in every turn, so the last to be asked ended last.
  std::array<int, 2> last_turns{};
  std::vector requests = {asking(1900, 1), asking(10, 2)};
  for (int i = 0; i < 2; ++i) requests[i].callbacks.cancelled = [&, i] { return last_turns[i] = ++turn, false; };
  together(engine, requests);
  EXPECT_LT(last_turns[1], last_turns[0]);
}

TEST_P(Scheduling, ALongPromptIsReadWhileShortOnesKeepComing) {
  constexpr int kPlenty = 3000;  // A fair share of the time lets some tens pass.
  Engine engine = load();
  std::atomic<bool> long_is_read = false;
  std::atomic<int> shorts = 0;
  const auto keep_asking = [&](uint32_t seed) {
    std::mt19937 random(seed);
    Request request;
    request.max_tokens = 1;
    // The engine's thread is held until the next short prompt is waiting, so that there always is one.
    request.callbacks.cancelled = [&] {
      while (!long_is_read && shorts < kPlenty && engine.load().running + engine.load().waiting < 3)
        std::this_thread::yield();
      return false;
    };
    for (; !long_is_read && shorts < kPlenty; ++shorts) {
      request.prompt = random_tokens(random, 20);
      engine.generate(request);
    }
  };
  std::vector<std::future<void>> clients;
  for (const uint32_t seed : {1, 2, 3}) clients.push_back(std::async(std::launch::async, keep_asking, seed));
  while (shorts == 0) std::this_thread::yield();
  engine.generate(asking(200, 1));
  long_is_read = true;
  EXPECT_LT(shorts, kPlenty);
}

// Fails while the trees of a shared pass grow, once it has its first token.
class FailingConstraint final : public TokenConstraint {
 public:
  void accept(TokenId /*token*/) override { has_token_ = true; }
  bool is_over() const override { return false; }
  bool allows(std::span<const TokenId> /*drafted*/, TokenId /*token*/) override { return true; }
  Forced forced(std::span<const TokenId> /*drafted*/) override {
    if (has_token_) fail(ErrorKind::kOutOfMemory, "no memory for this one");
    return {};
  }
  bool is_ready(std::span<const TokenId> /*drafted*/) override { return true; }
  std::span<const uint32_t> mask(std::span<const TokenId> /*drafted*/) override { return {}; }
  void prepare() override {}

 private:
  bool has_token_ = false;
};

TEST_P(Scheduling, AFailureInASharedPassEndsOnlyTheRequestAtFault) {
  options_.tree_size = 12;
  Engine engine = load();
  std::vector requests = {asking(20, 100), asking(9, 100), asking(5, 100)};
  requests[2].constraint = std::make_shared<FailingConstraint>();
  std::vector<std::future<Reply>> replies = start_together(engine, requests);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(replies[i].get().tokens, plain(requests[i]));
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "no memory for this one", [&] { replies[2].get(); }));
}

TEST_P(Scheduling, ACallbackThatThrowsEndsOnlyItsRequestAndAFullQueueRefuses) {
  options_.parallel = 1;
  options_.queue = 0;
  Engine engine = load();
  std::latch refused(1);
  Request failing = asking(10, 500);
  failing.callbacks.cancelled = [&] { return refused.wait(), false; };
  failing.callbacks.on_accepted = [&](int /*tokens*/) {
    EXPECT_TRUE(is_refused(ErrorKind::kBusy, "the queue is full", [&] { engine.generate(asking(3, 1)); }));
    refused.count_down();
  };
  failing.callbacks.on_token = [](const ReplyToken& /*token*/) { throw std::logic_error("from the caller"); };
  EXPECT_THROW(engine.generate(failing), std::logic_error);
  const Request next = asking(10, 20);
  EXPECT_EQ(engine.generate(next).tokens, plain(next));
}

INSTANTIATE_TEST_SUITE_P(Models, Scheduling,
                         testing::Values("{}", kTinyQwenMixture, kTinyGemmaMixture, kTinyLfmMixture));

}  // namespace
}  // namespace coppice
