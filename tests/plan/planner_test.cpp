#include "plan/planner.h"

#include "backend/deferred_gpu.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

constexpr uint64_t kGibibyte = uint64_t{1} << 30;

// Llama 3.1 8B's sizes, with no file.
constexpr const char* kEightBillion = R"({"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
    "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 131072, "tie_word_embeddings": false})";

StoredModel shaped(std::string_view changes) {
  StoredModel model;
  model.info.spec = tiny_spec(changes);
  for (const TensorSpec& tensor : tensors_of(model.info.spec)) {
    model.tensors.push_back(
        {tensor.name, sizeof(float) * tensor.rows * tensor.cols, stored_layout(tensor, Encoding::kQ4)});
  }
  return model;
}

class Planning : public testing::Test {
 protected:
  Planning() {
    devices_.host.memory_bytes = devices_.host.free_bytes = 32 * kGibibyte;
    devices_.gpu_was_asked_for = false;
    gpu_.free_bytes = 24 * kGibibyte;
    gpu_.make_backend = devices_.host.make_backend = {};  // A plan opens neither.
  }

  MemoryPlan plan() const { return plan_memory(model_, nullptr, options_, devices_); }

  StoredModel model_ = shaped(kEightBillion);
  PlanOptions options_;
  Devices devices_ = test_devices("separate");
  DeviceInfo& gpu_ = devices_.gpu.value();
};

TEST_F(Planning, ASmallerCardKeepsFewerLayersAndNoBudgetIsExceeded) {
  const MemoryPlan whole = plan();
  ASSERT_TRUE(whole.is_all_on_gpu());
  int layers = whole.layers.size();
  for (const uint64_t gibibytes : {4, 3, 2, 1}) {
    gpu_.free_bytes = gibibytes * kGibibyte;
    const MemoryPlan split = plan();
    const PoolPlan host = split.host_part.value();
    EXPECT_LT(split.layers.size(), std::exchange(layers, split.layers.size()));
    EXPECT_EQ(host.layers.end, split.layers.first);
    EXPECT_EQ(host.weights + split.weights, whole.weights);
    EXPECT_GE(split.context, 8192);
    EXPECT_LE(split.total(), gpu_.free_bytes);
    EXPECT_LT(gpu_.free_bytes - split.total(), whole.weights / 32 + whole.state / 32 * split.context / whole.context);
    EXPECT_LE(host.total(), host.budget);
  }
}

TEST_F(Planning, ALimitOnTheGpuIsCappedByWhatIsFree) {
  gpu_.free_bytes = 3 * kGibibyte;
  options_.gpu_memory = 8 * kGibibyte;
  EXPECT_EQ(plan().budget, 3 * kGibibyte);
}

TEST_F(Planning, TheBudgetThatARefusalNamesIsEnough) {
  devices_.gpu_was_asked_for = true;
  options_.gpu_memory = 100 << 20;
  std::string message;
  try {
    plan();
  } catch (const Error& error) {
    message = error.what();
  }
  ASSERT_THAT(message, testing::ContainsRegex("--gpu-memory .+M$"));
  options_.gpu_memory = std::stoull(message.substr(message.rfind(' '))) << 20;
  EXPECT_EQ(plan().layers.size(), 1);
}

TEST_F(Planning, ASplitLetsAModelRunThatFitsNeitherMemoryAlone) {
  options_.memory = options_.gpu_memory = 3 * kGibibyte;
  EXPECT_LE(plan().host_part.value().total(), options_.memory);
  options_.memory = kGibibyte;
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "the smallest that works is --memory", [&] { plan(); }));
}

TEST_F(Planning, UnifiedMemoryIsCountedOnceAndNeverSplit) {
  gpu_.unified = true;
  options_.memory = 6 * kGibibyte;
  const MemoryPlan whole = plan();
  EXPECT_TRUE(whole.is_all_on_gpu());
  EXPECT_EQ(whole.budget, options_.memory);
  gpu_.free_bytes = 2 * kGibibyte;
  EXPECT_FALSE(plan().on_gpu());
}

TEST_F(Planning, ASizeThatADeviceCannotTakeIsNamed) {
  gpu_.limits.columns = 8192;
  const char* reason = "the columns of a matrix can be at most 8192, not 14336";
  EXPECT_FALSE(plan().on_gpu());
  EXPECT_THAT(plan().remark, testing::HasSubstr(reason));
  devices_.gpu_was_asked_for = true;
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, reason, [&] { plan(); }));
}

TEST_F(Planning, EachThreadsScratchIsCounted) {
  devices_.gpu.reset();
  options_.context = 100'000;
  const uint64_t few = plan().scratch;
  devices_.host.threads = 64;
  EXPECT_GT(plan().scratch, few + 62 * sizeof(float) * options_.context);
}

}  // namespace
}  // namespace coppice
