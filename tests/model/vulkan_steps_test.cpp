#ifdef COPPICE_HAS_VULKAN

#include "backend/deferred_gpu.h"
#include "backend/vulkan/vulkan_backend.h"
#include "model/prefill.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

TEST(VulkanSteps, TakeFewBarriersAndSubmissions) {
  if (!tests_vulkan()) GTEST_SKIP();
  // A dense layer has four products with their inputs, and attention stores, attends and folds. The rest are for the
  // pass's inputs, its head and the commit.
  for (const auto& [changes, layer_barriers] : {std::pair{"{}", 11}, {kTinyGemmaMixture, 17}}) {
    const auto backend = make_test_backend("vulkan");
    const vulkan::Queue& queue = dynamic_cast<VulkanBackend&>(*backend).queue();
    const auto model = tiny_model(*backend, Encoding::kQ4, 1, tiny_spec(changes));
    std::mt19937 random(1);
    Sequence sequence = model->new_sequence();
    prefill(*model, sequence, random_tokens(random, 70), false);
    TokenTree tree;
    for (const int parent : {-1, 0, 0, 2}) tree.add(1, parent);
    vulkan::Queue::Counts before;
    for (int step = 0; step < 3; ++step) {
      before = queue.counts();
      model->forward({.sequence = &sequence, .tree = &tree, .logit_rows = 4});
      sequence.commit(std::array{0, 2, 3});
    }
    EXPECT_LE(queue.counts().barriers - before.barriers, layer_barriers * model->spec().layers.size() + 10) << changes;
    EXPECT_LE(queue.counts().submissions - before.submissions, 2) << changes;
  }
}

TEST(VulkanLoss, FailsWhatRunsOnTheDeviceAndTheNextBackendWorks) {
  if (!tests_vulkan()) GTEST_SKIP();
  const auto logits_on = [](Backend& backend) {
    const auto model = tiny_model(backend, Encoding::kQ4);
    Sequence sequence = model->new_sequence();
    const auto logits = prefill(*model, sequence, std::array{1, 2, 3}, true);
    return std::vector(logits.begin(), logits.end());
  };
  auto backend = make_test_backend("vulkan");
  const auto expected = logits_on(*backend);
  EXPECT_FALSE(backend->is_lost());
  EXPECT_THROW(dynamic_cast<VulkanBackend&>(*backend).context().check(VK_ERROR_DEVICE_LOST, "testing"), Error);
  EXPECT_TRUE(backend->is_lost());
  EXPECT_TRUE(is_refused(ErrorKind::kIo, "the GPU was lost", [&] { logits_on(*backend); }));
  backend = make_test_backend("vulkan");
  EXPECT_EQ(logits_on(*backend), expected);
}

}  // namespace
}  // namespace coppice

#endif
