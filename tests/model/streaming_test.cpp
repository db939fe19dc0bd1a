#include "backend/deferred_gpu.h"
#include "backend/gpu_presence.h"
#include "model/prefill.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

constexpr const char* kTinyQwen3Mixture =
    R"({"model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 24})";

class Streaming : public testing::TestWithParam<const char*> {
 protected:
  Streaming() {
    ModelInfo info;
    info.spec = spec_;
    write_tiny_model(path_, Encoding::kQ4, 1, info);
  }

  std::unique_ptr<Model> load(std::optional<uint64_t> memory, uint64_t host_bytes = 0) const {
    PackedFile file(path_);
    file.bypass_cache();
    ModelOptions options;
    if (memory) options.streaming = {.memory = *memory, .host = host_.get(), .host_bytes = host_bytes};
    return std::make_unique<Model>(*backend_, file, spec_, options);
  }

  // The logits after a prompt, and of trees of several sizes.
  static std::vector<float> all_logits(Model& model) {
    std::mt19937 random(8);
    Sequence sequence = model.new_sequence();
    const auto first = prefill(model, sequence, random_tokens(random, 150), true);
    std::vector<float> all(first.begin(), first.end());
    for (const int size : {1, 1, 5, 1, 32, 40, 2}) {
      TokenTree tree;
      for (const TokenId token : random_tokens(random, size)) tree.add(token, (tree.size() + 1) / 2 - 1);
      std::ranges::copy(model.forward({.sequence = &sequence, .tree = &tree, .logit_rows = size}).logits,
                        std::back_inserter(all));
      sequence.commit(std::array{0});
    }
    return all;
  }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model";
  ModelSpec spec_ = tiny_spec(GetParam());
  std::unique_ptr<Backend> host_ = make_backend("cpu", 2);
  std::unique_ptr<Backend> backend_ = make_backend(tests_gpu() ? "cuda" : "cpu", 2);
};

TEST_P(Streaming, LogitsAreBitIdenticalAtAnyBudgetColdOrWarm) {
  // On a GPU, streamed experts have the CPU's bits and resident ones do not.
  const auto resident = all_logits(*load(std::nullopt));
  const auto expected = tests_gpu() ? all_logits(*load(1 << 30)) : resident;
  EXPECT_LT(relative_error(expected, resident), 0.1);  // A close route may go the other way.
  for (const auto& [memory, host_bytes] : {std::pair{1, 0}, {1, 1 << 16}, {1, 1 << 24}, {1 << 30, 0}}) {
    const auto model = load(memory, host_bytes);
    EXPECT_EQ(all_logits(*model), expected) << memory;
    const ExpertStats cold = model->expert_stats();
    EXPECT_GT(cold.misses, 0U);
    EXPECT_EQ(all_logits(*model), expected) << memory;
    EXPECT_EQ(model->expert_stats().misses > cold.misses, memory == 1);
  }
}

TEST_P(Streaming, LogitsAreTheSameOverAnyLink) {
  backend_ = make_backend("cpu", 2);
  const auto expected = all_logits(*load(std::nullopt));
  for (const int milliseconds : {0, 100}) {
    backend_ = make_test_backend("separate");
    auto& driver = dynamic_cast<DeferredDriver&>(*backend_->uploads());
    driver.finish_time = std::chrono::milliseconds(milliseconds);
    const auto model = load(1, 1 << 24);
    driver.finish_time = {};
    EXPECT_EQ(all_logits(*model), expected) << milliseconds;
    EXPECT_EQ(model->expert_stats().on_host > 0, host_->device().exact_experts);
  }
}

TEST_P(Streaming, APromptIsOnePassIfTheSlotsCanLendItTheMemory) {
  const auto model = load(1 << 30);
  Sequence sequence = model->new_sequence();
  std::mt19937 random(1);
  constexpr int kRows = 960;
  const auto prompt = random_tokens(random, 2 * kRows);
  std::vector<double> left;
  for (Prefill reading(*model, sequence, prompt, false); !reading.done(); left.push_back(reading.tokens_left()))
    reading.advance();
  EXPECT_THAT(left, testing::ElementsAre(kRows, 0));
  EXPECT_EQ(model->expert_stats().hits, 0U);
  EXPECT_LE(model->expert_stats().bytes_read,
            (tests_gpu() ? 2 : 1) * model->traffic().all_experts);  // With the link's.
}

TEST_P(Streaming, ACutFileEndsTheRequestByNameAndARemovedOneGoesOn) {
  const auto model = load(1);
  const std::string whole = contents_of(path_);
  const auto expected = all_logits(*model);
  std::filesystem::resize_file(path_, whole.size() / 2);
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, path_.string() + " is cut short", [&] { all_logits(*model); }));
  put_file(path_, whole);
  EXPECT_EQ(all_logits(*model), expected);
  std::filesystem::remove(path_);
  EXPECT_EQ(all_logits(*model), expected);
}

TEST_P(Streaming, AWrongBitInAnyTensorIsFoundBeforeItIsUsed) {
  const PackedFile file(path_);
  for (const auto& [name, entry] : file.entries()) {
    if (name == kInfoEntry || name == kTokenizerEntry) continue;
    flip_bit(path_, entry.offset + entry.size - 1);
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "the checksum of " + name, [&] { load(std::nullopt); }));
    flip_bit(path_, entry.offset + entry.size - 1);
  }
}

// Experts of over a megabyte are read a matrix at a time.
TEST_P(Streaming, AWrongBitInAStreamedExpertEndsEachRequestThatNeedsIt) {
  for (const int width : {24, 2400}) {
    for (LayerSpec& layer : spec_.layers) {
      if (layer.routed.experts == 0) continue;
      layer.routed.experts = layer.routed.active;
      layer.routed.width = width;
    }
    ModelInfo info;
    info.spec = spec_;
    write_tiny_model(path_, Encoding::kF16, 1, info);
    const auto logits_of = [](Model& model) {
      Sequence sequence = model.new_sequence();
      const auto logits = prefill(model, sequence, std::array{1, 2}, true);
      return std::vector(logits.begin(), logits.end());
    };
    const auto expected = logits_of(*load(std::nullopt));
    for (const std::string matrix : {"gate", "up", "down"}) {
      const PackedEntry entry = PackedFile(path_).entry("layers.1.ffn.experts.1." + matrix);
      flip_bit(path_, entry.offset + entry.size - 1);
      const auto model = load(1, matrix == "up" ? 1 << 24 : 0);
      for (int request = 0; request < 2; ++request) {
        EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, path_.string() + " is damaged", [&] { logits_of(*model); }));
      }
      flip_bit(path_, entry.offset + entry.size - 1);
      EXPECT_EQ(logits_of(*model), expected);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Mixtures, Streaming,
                         testing::Values(kTinyQwenMixture, kTinyGemmaMixture, kTinyLfmMixture, kTinyQwen3Mixture,
                                         kTinyGptOss));

}  // namespace
}  // namespace coppice
