#include "engine/engine.h"

#include "model/tiny_model.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

class EngineTest : public testing::Test {
 protected:
  // With the byte tokenizer and 100 rows of logits, every token is one ASCII character.
  Engine load(const ModelInfo& info = {}) {
    write_tiny_model(folder_ / "model", Encoding::kQ4, 1, info, Tokenizer::bytes().serialize());
    return {folder_ / "model", options_};
  }

  static Request request(int max_tokens) {
    Request asked;
    asked.prompt = {65, 66, 67};
    asked.seed = 4;
    asked.max_tokens = max_tokens;
    return asked;
  }

  TemporaryFolder folder_;
  EngineOptions options_ = [] {
    EngineOptions options;
    options.device = "cpu";
    return options;
  }();
};

TEST_F(EngineTest, StopsAtTheLimitAStopStringOrAStopId) {
  options_.draft_model = folder_ / "model";
  options_.tree_size = 16;
  const Reply whole = load().generate(request(40));
  ASSERT_EQ(whole.text.size(), 40U);
  EXPECT_EQ(whole.finish_reason, FinishReason::kLength);
  EXPECT_EQ(whole.accepted_tokens + whole.target_passes + 1, 40);
  EXPECT_LT(whole.target_passes, 20);

  Request stopped = request(40);
  stopped.stop = {whole.text.substr(20, 3)};
  std::string streamed;
  stopped.callbacks.on_text = [&](std::string_view piece) { streamed += piece; };
  const Reply cut = load().generate(stopped);
  EXPECT_EQ(cut.text, whole.text.substr(0, whole.text.find(stopped.stop[0])));
  EXPECT_EQ(streamed, cut.text);
  EXPECT_EQ(cut.finish_reason, FinishReason::kStop);

  ModelInfo info;
  info.stop_ids = {whole.tokens[10]};
  const Reply ended = load(info).generate(request(40));
  EXPECT_EQ(ended.text, whole.text.substr(0, whole.text.find(whole.text[10])));
  EXPECT_EQ(ended.tokens.back(), whole.tokens[10]);
  EXPECT_EQ(ended.finish_reason, FinishReason::kStop);
}

TEST_F(EngineTest, SamplingFallsBackToTheModelsDefaults) {
  Request greedy = request(20);
  greedy.sampling.temperature = 0;
  Request warm = request(20);
  warm.sampling.temperature = 0.7F;
  const auto greedy_tokens = load().generate(greedy).tokens;
  const auto warm_tokens = load().generate(request(20)).tokens;
  EXPECT_NE(greedy_tokens, warm_tokens);
  ModelInfo info;
  info.sampling.temperature = 0;
  EXPECT_EQ(load(info).generate(request(20)).tokens, greedy_tokens);
  EXPECT_EQ(load(info).generate(warm).tokens, warm_tokens);
}

TEST_F(EngineTest, ACancelledRequestDoesNotDisturbTheNext) {
  Engine engine = load();
  const Reply expected = load().generate(request(30));
  for (const int checks : {0, 1, 5}) {
    engine.reset();
    Request cancelled = request(300);
    cancelled.callbacks.cancelled = [left = checks]() mutable { return left-- <= 0; };
    EXPECT_EQ(engine.generate(cancelled).finish_reason, FinishReason::kCancelled);
    EXPECT_EQ(engine.generate(request(30)).tokens, expected.tokens);
  }
}

TEST_F(EngineTest, TheWindowBoundsPromptAndReply) {
  options_.context = 10;
  Engine engine = load();
  Request asked = request(50);
  EXPECT_EQ(engine.generate(asked).tokens.size(), 7U);
  asked.prompt.resize(11);
  EXPECT_TRUE(is_refused(ErrorKind::kContextLength, "11 tokens, and the maximum context length is 10",
                         [&] { engine.generate(asked); }));
  asked.prompt.clear();
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "empty", [&] { engine.generate(asked); }));
  options_.context = 2001;
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "2000 tokens", [&] { load(); }));
}

TEST_F(EngineTest, AMemoryLimitShortensTheWindowOrIsRefusedWithTheSmallestThatWorks) {
  options_.threads = 1;
  options_.context = 500;
  options_.memory = load().memory_plan().total();
  options_.context = 0;
  EXPECT_EQ(load().context(), 500);
  options_.context = 2000;
  options_.memory = 0;
  const uint64_t smallest = ceil_div(load().memory_plan().total(), uint64_t{1} << 20);
  const std::string advice = fmt::format("window of 2000 tokens, the smallest that works is --memory {}M", smallest);
  options_.memory = (smallest - 1) << 20;
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, advice, [&] { load(); }));
  options_.memory = smallest << 20;
  EXPECT_EQ(load().context(), 2000);
}

TEST_F(EngineTest, ExpertsStreamOnlyIfTheyMustAndGiveTheSameTokens) {
  ModelInfo info;
  info.spec = tiny_spec(kTinyGemmaMixture);
  options_.context = 100;
  Engine resident = load(info);
  const Reply expected = resident.generate(request(40));
  EXPECT_FALSE(resident.memory_plan().streams);
  EXPECT_EQ(expected.decode_experts.misses, 0U);

  options_.memory = resident.memory_plan().total() - 1;
  options_.tree_size = 5;
  Engine streamed = load(info);
  const Reply reply = streamed.generate(request(40));
  EXPECT_TRUE(streamed.memory_plan().streams);
  EXPECT_LE(streamed.memory_plan().total(), options_.memory);
  EXPECT_EQ(reply.tokens, expected.tokens);
  EXPECT_GT(reply.prefill_experts.bytes_read, 0U);
  EXPECT_GT(reply.decode_experts.hits, 0U);
}

TEST_F(EngineTest, ThePlanCountsTheAttentionScratchOfEachThread) {
  std::mt19937 random(3);
  Request asked = request(1);
  asked.prompt = random_tokens(random, 1900);
  options_.device = "cpu";
  options_.context = 2000;
  const auto planned_and_held = [&](int threads) {
    options_.threads = threads;
    Engine engine = load();
    engine.generate(asked);
    return std::pair(engine.memory_plan().scratch, engine.memory_bytes());
  };
  const auto [planned_for_one, held_by_one] = planned_and_held(1);
  const auto [planned_for_many, held_by_many] = planned_and_held(8);
  EXPECT_GT(held_by_many, held_by_one);
  EXPECT_GE(planned_for_many - planned_for_one, held_by_many - held_by_one);
}

TEST_F(EngineTest, StreamingWithTheLongestWindowStillCachesSeveralTexts) {
  ModelInfo info;
  info.spec = tiny_spec(R"({"model_type": "qwen3_moe", "num_experts": 64, "num_experts_per_tok": 2,
      "moe_intermediate_size": 1024, "max_position_embeddings": 131072})");
  options_.device = "cpu";
  options_.context = 4096;
  options_.memory = load(info).memory_plan().total() - (1 << 20);
  options_.context = 0;
  Engine engine = load(info);
  ASSERT_TRUE(engine.memory_plan().streams);
  std::mt19937 random(4);
  std::vector texts(3, request(1));
  for (Request& text : texts) text.prompt = random_tokens(random, 700);
  for (const Request& text : texts) EXPECT_LT(engine.generate(text).cached_tokens, 5);
  for (const Request& text : texts) EXPECT_EQ(engine.generate(text).cached_tokens, 699);
}

TEST_F(EngineTest, ALongPromptIsReadInPiecesWithTheSameResult) {
  std::mt19937 random(2);
  Request asked = request(1);
  asked.prompt = random_tokens(random, 1000);
  asked.sampling.temperature = 0;
  Engine engine = load();
  TokenId best = -1;
  engine.score(asked.prompt, [&](int /*index*/, std::span<const float> logits) {
    best = static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
  });
  EXPECT_EQ(engine.generate(asked).tokens, std::vector{best});
}

}  // namespace
}  // namespace coppice
