#include "backend/deferred_gpu.h"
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
    for (const Sampling& sampling : std::initializer_list<Sampling>{{.temperature = 0},
                                                                    {.seed = 1},
                                                                    {.top_k = 20, .top_p = 0.8F},
                                                                    {.top_k = 5000},
                                                                    {.temperature = 2, .top_p = 0.5F},
                                                                    {.top_p = 0},
                                                                    {.min_p = 0.1F},
                                                                    {.temperature = 0.7F,
                                                                    .top_k = 40,
                                                                    .top_p = 0.95F,
                                                                    .repetition_penalty = 1.5F,
                                                                    .presence_penalty = 2,
                                                                    .frequency_penalty = 1,
                                                                    .seed = 5,
                                                                    .bias = bias,
                                                                    .constraint = vocab > 3 ? &lottery : nullptr}}) {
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
      picker.take(on_device.assign(*backend, logits), kRows);
      for (int row = 0; row < kRows; ++row) {
        const Ranking expected =
            sampler.rank(std::span(logits).subspan(row * (vocab + 2)), std::span(drafted).first(row), 1);
        EXPECT_EQ(picker.sample(row, sampler), expected.tokens()[0].token)
            << vocab << " " << sampling.top_k << " " << sampling.top_p << " " << row;
      }
    }
  }
}

class GpuEngine : public testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  void SetUp() override {
    const auto [device, changes] = GetParam();
    const bool is_cuda = std::string_view(device) == "cuda";
    const bool is_vulkan = std::string_view(device).starts_with("vulkan");
    if ((is_cuda && !tests_gpu()) || (is_vulkan && !tests_vulkan())) GTEST_SKIP();
    is_real_ = is_cuda || is_vulkan;
    info_.spec = tiny_spec(changes);
    write_tiny_model(folder_ / "model", Encoding::kQ4, 1, info_, Tokenizer::bytes().serialize());
    options_.context = 400;
    options_.found_devices = test_devices(device);
  }

  Engine load() { return {folder_ / "model", options_}; }
  MemoryPlan plan() { return plan_memory(folder_ / "model", options_); }

  // The deferred GPU has the CPU's arithmetic.
  void expect_the_cpus_tokens(const std::vector<TokenId>& tokens) {
    if (is_real_) return;
    EngineOptions options;
    options.device = "cpu";
    Engine engine(folder_ / "model", options);
    EXPECT_EQ(tokens, tokens_of(engine));
  }

  // With each kind of drafter in turn. `prepare` may change the options for it.
  void expect_with_drafters(const std::vector<TokenId>& expected, const std::function<void()>& prepare) {
    const auto check = [&](const std::filesystem::path& drafter, int tree_size) {
      options_.draft_model = drafter;
      options_.tree_size = tree_size;
      prepare();
      Engine engine = load();
      EXPECT_EQ(tokens_of(engine), expected) << drafter << " " << tree_size;
    };
    for (const int size : {0, 7, 32}) check(folder_ / "model", size);
    options_.draft_vocab = 40;
    for (const ModelInfo& info : tiny_drafters(info_.spec)) {
      write_tiny_model(folder_ / info.drafter.value().kind(), Encoding::kQ4, 3, info);
      if (info_.spec.layers.size() == 2) check(folder_ / info.drafter.value().kind(), 32);
    }
    options_.draft_model.reset();
  }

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

  bool is_real_ = false;
  ModelInfo info_;
  TemporaryFolder folder_;
  EngineOptions options_;
};

TEST_P(GpuEngine, GivesTheSameTokensWithDraftsFromTheCacheAndInLessMemory) {
  options_.tree_size = 1;
  Engine plain = load();
  ASSERT_TRUE(plain.memory_plan().is_all_on_gpu());
  auto expected = tokens_of(plain);
  expect_the_cpus_tokens(expected);
  EXPECT_EQ(tokens_of(plain), expected);
  expect_with_drafters(expected, [] {});
  if (plain.memory_plan().expert_count == 0) return;
  options_.gpu_memory = plain.memory_plan().total() - 1;
  const bool unified = plain.memory_plan().device.unified;
  for (const uint64_t host_memory : {0, 1}) {
    if (unified && host_memory > 0) break;
    options_.memory = host_memory;
    options_.tree_size = host_memory == 0 ? 1 : 7;
    Engine streaming = load();
    ASSERT_TRUE(streaming.memory_plan().on_gpu() && streaming.memory_plan().streams);
    EXPECT_EQ(streaming.memory_plan().host_experts > 0, host_memory == 0 && !unified);
    if (is_real_ && streaming.memory_plan().device.exact_experts && host_memory == 0) {
      expected = tokens_of(streaming);  // Its experts now have the CPU's bits.
    }
    EXPECT_EQ(tokens_of(streaming), expected);
  }
}

TEST_P(GpuEngine, AModelThatDoesNotFitSaysWhatItNeedsAndAutoUsesTheCpu) {
  options_.gpu_memory = 1 << 20;
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "the smallest that works is --gpu-memory", [&] { load(); }));
  options_.found_devices.value().gpu_was_asked_for = false;
  EXPECT_THAT(load().memory_plan().remark, testing::HasSubstr("the smallest that works is --gpu-memory"));
  EXPECT_THAT(load().device(), testing::StartsWith("cpu"));
}

INSTANTIATE_TEST_SUITE_P(Models, GpuEngine,
                         testing::Combine(testing::Values("cuda", "separate", "unified"),
                                          testing::Values("{}", kTinyQwenMixture, kTinyGemmaMixture, kTinyLfmMixture,
                                                          kTinyGptOss)));
INSTANTIATE_TEST_SUITE_P(Vulkan, GpuEngine,
                         testing::Combine(testing::Values("vulkan"), testing::Values(kTinyGemmaMixture)));
INSTANTIATE_TEST_SUITE_P(VulkanFlipped, GpuEngine,
                         testing::Combine(testing::Values("vulkan_flipped"), testing::Values(kTinyQwenMixture)));

class GpuSplit : public GpuEngine {
 protected:
  // Leaves the GPU just too little for the whole model and its drafter.
  void squeeze() {
    options_.gpu_memory = 0;
    for (MemoryPlan next = plan(); !next.host_part; next = plan()) options_.gpu_memory = next.total() - 1;
  }
};

TEST_P(GpuSplit, GivesTheSameTokensWithDraftsAndFromTheCache) {
  options_.tree_size = 1;
  squeeze();
  Engine plain = load();
  EXPECT_THAT(plain.device(), testing::ContainsRegex("for . of . layers, and cpu"));
  const auto expected = tokens_of(plain);
  expect_the_cpus_tokens(expected);
  EXPECT_EQ(tokens_of(plain), expected);
  expect_with_drafters(expected, [&] {
    squeeze();
    ASSERT_EQ(plan().layers.first, plain.memory_plan().layers.first);
  });
}

// Each has layers large enough to count beside a pass's scratch. The last shares KV, and has per-layer embeddings.
constexpr const char* kWideLlama = R"({"intermediate_size": 3000, "tie_word_embeddings": false})";
constexpr const char* kWideQwen = R"({"model_type": "qwen3_5_text", "head_dim": 16, "full_attention_interval": 2,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 12, "linear_value_head_dim": 20,
    "linear_conv_kernel_dim": 4, "intermediate_size": 3000, "tie_word_embeddings": true})";
constexpr const char* kWideGemma = R"({"model_type": "gemma4_text", "sliding_window": 7, "global_head_dim": 24,
    "num_hidden_layers": 5, "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 20, "intermediate_size": 3000,
    "layer_types": ["full_attention", "sliding_attention", "full_attention", "sliding_attention", "full_attention"],
    "rope_parameters": {"sliding_attention": {}, "full_attention": {}}})";

INSTANTIATE_TEST_SUITE_P(Models, GpuSplit,
                         testing::Combine(testing::Values("cuda", "separate"),
                                          testing::Values(kWideLlama, kWideQwen, kWideGemma)));

}  // namespace
}  // namespace coppice
