#include "backend/gpu_presence.h"
#include "decode/picker.h"
#include "engine/engine.h"
#include "model/tiny_model.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

// Allows each token by a hash of the text so far.
class Lottery final : public TokenConstraint {
 public:
  explicit Lottery(int vocab) : mask_(ceil_div(vocab, 32)) {}

  void accept(TokenId token) override { sum_ += token; }
  bool is_over() const override { return false; }
  bool allows(std::span<const TokenId> drafted, TokenId token) override { return is_in_mask(mask(drafted), token); }
  Forced forced(std::span<const TokenId> /*drafted*/) override { return {}; }
  bool is_ready(std::span<const TokenId> /*drafted*/) override { return true; }
  std::span<const uint32_t> mask(std::span<const TokenId> drafted) override {
    std::mt19937 random(std::accumulate(drafted.begin(), drafted.end(), sum_));
    std::ranges::generate(mask_, random);
    return mask_;
  }
  void prepare() override {}

 private:
  int sum_ = 0;
  std::vector<uint32_t> mask_;
};

TEST(GpuSampling, DrawsWhatTheHostDraws) {
  if (!tests_gpu()) GTEST_SKIP();
  const auto backend = make_backend("cuda");
  std::mt19937 random(4);
  for (const int vocab : {3, 4097, 150001}) {
    const auto model = tiny_model(*backend, Encoding::kQ4, 1,
                                  tiny_spec(fmt::format(R"({{"vocab_size": {}, "hidden_size": 8}})", vocab + 2)));
    const std::array<ScoredToken, 2> bias = {{{0, -INFINITY}, {1, 9}}};
    Lottery lottery(vocab);
    for (const Sampling& sampling :
         std::initializer_list<Sampling>{{.temperature = 0},
                                         {.seed = 1},
                                         {.top_k = 20, .top_p = 0.8F},
                                         {.top_k = 5000},
                                         {.temperature = 2, .top_p = 0.5F},
                                         {.top_p = 0},
                                         {.min_p = 0.1F},
                                         {0.7F, 40, 0.95F, 0, 1.5F, 2, 1, 5, bias, vocab > 3 ? &lottery : nullptr}}) {
      constexpr int kRows = 9;
      Sampler sampler(vocab);
      sampler.start(sampling, std::array{1, 2});
      sampler.accept(1);
      std::vector<float> logits = normal_values(random, kRows * (vocab + 2), 3);
      for (size_t i = 0; i < logits.size() / 3; ++i) logits[i] = std::round(logits[i]);  // For ties.
      GrowingArray<float> on_device;
      Picker picker(*model);
      std::vector<TokenId> drafted(kRows);
      for (TokenId& token : drafted) token = static_cast<TokenId>(random() % 3);
      for (int row = 0; row < kRows; ++row) picker.expect(sampler, std::span(drafted).first(row));
      picker.take(on_device.assign(*backend, logits));
      for (int row = 0; row < kRows; ++row) {
        const Ranking expected =
            sampler.rank(std::span(logits).subspan(row * (vocab + 2)), std::span(drafted).first(row), 1);
        EXPECT_EQ(picker.sample(row, sampler), expected.tokens()[0].token)
            << vocab << " " << sampling.top_k << " " << sampling.top_p << " " << row;
      }
    }
  }
}

class GpuEngine : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!tests_gpu()) GTEST_SKIP();
    ModelInfo info;
    info.spec = tiny_spec(GetParam());
    write_tiny_model(folder_ / "model", Encoding::kQ4, 1, info, Tokenizer::bytes().serialize());
    options_.context = 400;
  }

  Engine load() { return {folder_ / "model", options_}; }

  static std::vector<TokenId> tokens_of(Engine& engine) {
    std::mt19937 random(1);
    Request request;
    request.prompt = random_tokens(random, 150);
    request.sampling = {
        .temperature = 0.8F, .top_k = 30, .top_p = 0.9F, .repetition_penalty = 1.1F, .presence_penalty = 0.4F};
    request.constraint = std::make_shared<Lottery>(kTinyVocab);
    request.seed = 2;
    request.max_tokens = 60;
    return engine.generate(request).tokens;
  }

  TemporaryFolder folder_;
  EngineOptions options_;
};

TEST_P(GpuEngine, GivesTheSameTokensWithDraftsFromTheCacheAndWithExpertsStreamed) {
  options_.tree_size = 1;
  Engine plain = load();
  ASSERT_TRUE(plain.memory_plan().on_gpu);
  const auto expected = tokens_of(plain);
  EXPECT_EQ(tokens_of(plain), expected);
  for (const int size : {0, 7, 32}) {
    options_.tree_size = size;
    options_.draft_model = folder_ / "model";
    Engine drafting = load();
    EXPECT_EQ(tokens_of(drafting), expected) << size;
  }
  for (const ModelInfo& info : tiny_drafters(tiny_spec(GetParam()))) {
    options_.draft_model = folder_ / info.drafter.value().kind();
    options_.draft_vocab = 40;
    write_tiny_model(folder_ / info.drafter.value().kind(), Encoding::kQ4, 3, info);
    Engine drafting = load();
    EXPECT_EQ(tokens_of(drafting), expected) << info.drafter.value().kind();
  }
  if (plain.memory_plan().expert_count == 0) return;
  options_.draft_model.reset();
  options_.gpu_memory = plain.memory_plan().total() - 1;
  for (const uint64_t host_memory : {0, 1}) {
    options_.memory = host_memory;
    Engine streaming = load();
    ASSERT_TRUE(streaming.memory_plan().on_gpu && streaming.memory_plan().streams);
    EXPECT_EQ(streaming.memory_plan().host_experts > 0, host_memory == 0);
    EXPECT_EQ(tokens_of(streaming), expected);
  }
}

TEST_P(GpuEngine, AModelThatDoesNotFitSaysWhatItNeedsAndAutoUsesTheCpu) {
  options_.gpu_memory = 1 << 20;
  EXPECT_THAT(load().memory_plan().remark, testing::HasSubstr("the smallest that works is --gpu-memory"));
  EXPECT_THAT(load().device(), testing::StartsWith("cpu"));
  options_.device = "cuda";
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "the smallest that works is --gpu-memory", [&] { load(); }));
}

INSTANTIATE_TEST_SUITE_P(Models, GpuEngine,
                         testing::Values("{}", kTinyQwenMixture, kTinyGemmaMixture, kTinyLfmMixture, kTinyGptOss));

}  // namespace
}  // namespace coppice
