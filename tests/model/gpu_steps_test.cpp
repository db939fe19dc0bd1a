#ifdef COPPICE_HAS_CUDA

#include "backend/cuda/cuda_backend.h"
#include "backend/gpu_presence.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

TEST(GpuSteps, AreReplayedAndWaitOnce) {
  if (!tests_gpu()) GTEST_SKIP();
  const auto made = make_backend("cuda");
  auto& backend = dynamic_cast<CudaBackend&>(*made);
  const auto model = tiny_model(backend, Encoding::kQ4, 1, tiny_spec(kTinyQwenMixture));
  Sequence sequence = model->new_sequence();
  cuda::Queue::Counts before;
  for (TokenId token = 0; token < 10; ++token) {
    before = backend.queue().counts();
    TokenTree tree;
    tree.add(token, -1);
    model->forward({.sequence = &sequence, .tree = &tree, .logit_rows = 1});
    sequence.commit(std::array{0});
  }
  const cuda::Queue::Counts after = backend.queue().counts();
  EXPECT_EQ(after.waits - before.waits, 1U);
  EXPECT_GT(after.replayed - before.replayed, 40U);
  EXPECT_LT(after.launched - before.launched, 10U);
  EXPECT_LE(after.changed - before.changed, 4U);
}

// Only in a graph does the dense branch run beside the experts.
TEST(GpuSteps, GiveTheSameLogitsWhenReplayedWithBranchesSideBySide) {
  if (!tests_gpu()) GTEST_SKIP();
  for (const char* config : {kTinyGemmaMixture, kTinyQwenMixture}) {
    for (const int nodes : {1, 5}) {
      const auto made = make_backend("cuda");
      auto& backend = dynamic_cast<CudaBackend&>(*made);
      const auto model = tiny_model(backend, Encoding::kQ4, 1, tiny_spec(config));
      Sequence sequence = model->new_sequence();
      const auto logits = [&](TokenId first) {
        TokenTree tree;
        for (int node = 0; node < nodes; ++node) tree.add(first + node, node - 1);
        const auto all = model->forward({.sequence = &sequence, .tree = &tree, .logit_rows = nodes}).logits;
        return std::vector(all.begin(), all.end());
      };
      const std::array launched{logits(0), logits(1)};
      ASSERT_EQ(backend.queue().counts().replayed, 0U);
      for (int step = 0; step < 30; ++step)
        ASSERT_TRUE(logits(step % 2) == launched.at(step % 2)) << nodes << " " << step;
      EXPECT_GT(backend.queue().counts().replayed, 0U);
    }
  }
}

// Alone, a tree's convolution and gating are done by the kernels beside them. In a batch the first text's gating is
// not, and nor is a larger tree's convolution.
TEST(GpuSteps, GiveTheSameLogitsWithAndWithoutFusing) {
  if (!tests_gpu()) GTEST_SKIP();
  const ModelSpec spec = tiny_spec(R"({"model_type": "qwen3_5_text", "head_dim": 16, "full_attention_interval": 2,
      "linear_num_key_heads": 2, "linear_num_value_heads": 8, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
      "linear_conv_kernel_dim": 4})");
  const auto logits = [&](const char* device, size_t texts, int nodes) {
    const auto backend = make_backend(device);
    const auto model = tiny_model(*backend, Encoding::kF16, 1, spec);
    TokenTree tree;
    for (TokenId token = 0; token < nodes; ++token) tree.add(token, (token + 1) / 2 - 1);
    std::array sequences{model->new_sequence(), model->new_sequence()};
    std::vector<PassItem> items;
    for (Sequence& sequence : std::span(sequences).first(texts)) {
      model->forward({.sequence = &sequence, .prompt = std::array{3, 1, 4}});
      items.push_back({.sequence = &sequence, .tree = &tree, .logit_rows = tree.size()});
    }
    const auto all = model->forward(items).logits;
    return std::vector(all.begin(), all.begin() + ptrdiff_t{14} * spec.vocab);
  };
  const auto alone = logits("cuda", 1, 14);
  EXPECT_TRUE(alone == logits("cuda", 2, 14));
  EXPECT_TRUE(alone == logits("cuda", 1, 20));
  EXPECT_LT(relative_error(alone, logits("reference", 1, 14)), 2e-3);
}

}  // namespace
}  // namespace coppice

#endif
