#include <future>
#include <latch>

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
    return Engine(folder_ / "model", {.threads = 1, .draft_model = {}, .tree_size = 1, .route_override = {}})
        .generate(request)
        .tokens;
  }

  // None starts until all are queued.
  static std::vector<Reply> together(Engine& engine, std::vector<Request> requests) {
    std::latch queued(std::ssize(requests));
    std::vector<std::future<Reply>> futures;
    for (Request& request : requests) {
      request.callbacks.on_accepted = [&](int /*tokens*/) { queued.count_down(); };
      request.callbacks.cancelled = [&, also = request.callbacks.cancelled] { return queued.wait(), also && also(); };
      futures.push_back(std::async(std::launch::async, [&] { return engine.generate(request); }));
    }
    std::vector<Reply> replies(futures.size());
    std::ranges::transform(futures, replies.begin(), [](auto& future) { return future.get(); });
    return replies;
  }

  TemporaryFolder folder_;
  EngineOptions options_;
  std::mt19937 random_{9};
};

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
