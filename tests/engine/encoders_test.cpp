// Pictures and embeddings through the engine. The Python tests compare the CPU's results with those of transformers.

#include <png.h>

#include <future>

#include "backend/gpu_presence.h"
#include "backend/vulkan_presence.h"
#include "engine/engine.h"
#include "model/tiny_model.h"
#include "text/tokenizer.h"
#include "vision/tower.h"

namespace coppice {
namespace {

constexpr const char* kTinyGemmaTower =
    R"({"model_type": "gemma4", "hidden_size": 72, "use_bidirectional_attention": "vision",
    "vision_config": {"hidden_size": 40, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 2, "head_dim": 20, "patch_size": 2, "position_embedding_size": 200, "standardize": true,
    "use_clipped_linears": true}})";
constexpr const char* kTinyQwenTower = R"({"model_type": "qwen3_5", "vision_config": {"hidden_size": 48, "depth": 2,
    "intermediate_size": 40, "num_heads": 2, "out_hidden_size": 72, "patch_size": 2, "num_position_embeddings": 36}})";

std::shared_ptr<const std::string> noise_png(int width, int height) {
  std::mt19937 random(width);
  std::vector<uint8_t> pixels(static_cast<size_t>(width) * height * 3);
  for (uint8_t& value : pixels) value = static_cast<uint8_t>(random());
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = PNG_FORMAT_RGB;
  std::string file(2 * pixels.size() + 1024, '\0');
  png_alloc_size_t size = file.size();
  EXPECT_NE(png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr), 0);
  return std::make_shared<const std::string>(file.substr(0, size));
}

// A tiny model with a tower, and a prompt with two pictures.
class SeeingModel {
 public:
  SeeingModel(const char* model, const char* tower_config, int picture_tokens, int lead = 5) {
    ModelInfo info;
    info.spec = tiny_spec(model);
    write_tiny_model(path(), Encoding::kF16, 1, info, Tokenizer::bytes().serialize());
    const ImportPlan plan = plan_tower_import(parse_json(tower_config, "tower"), Json::object(), "tower");
    info.spec = plan.spec;
    info.tower = plan.tower;
    write_tiny_model(folder_ / "tower", Encoding::kF16, 2, info);
    const auto tower = std::make_shared<Tower>(folder_ / "tower", true);
    std::mt19937 random(1);
    request.prompt = random_tokens(random, lead);
    for (const PictureSize size : {PictureSize{31, 20}, {17, 40}}) {
      const PictureLayout layout = lay_out_picture(size, tower->spec(), picture_tokens);
      request.pictures.push_back(
          {tower, noise_png(size.width, size.height), layout, {static_cast<int>(request.prompt.size())}});
      request.prompt.resize(request.prompt.size() + layout.rows_of_tile());
      request.prompt.insert(request.prompt.end(), {7, 8, 9});
    }
    request.max_tokens = 4;
    request.sampling.temperature = 0;
    request.logprobs = 0;
  }

  std::filesystem::path path() const { return folder_ / "model"; }

  std::vector<float> logprobs(Engine& engine) const {
    std::vector<float> all;
    Request own = request;
    own.callbacks.on_token = [&](const ReplyToken& token) { all.push_back(token.logprob); };
    engine.generate(own);
    return all;
  }

  Request request;

 private:
  TemporaryFolder folder_;
};

EngineOptions encoder_options(const char* device) {
  EngineOptions options;
  options.device = device;
  options.threads = 2;
  options.context = 2000;
  return options;
}

TEST(Pictures, GiveTheSameBitsWhereverPassesEndAndBesideOtherRequests) {
  for (const auto& [text, tower] :
       {std::pair{kTinyGemmaMixture, kTinyGemmaTower}, {kTinyQwenMixture, kTinyQwenTower}}) {
    SeeingModel model(text, tower, 560, 40);  // Gemma's are too long for one pass together.
    EngineOptions options = encoder_options("cpu");
    options.parallel = 2;
    Engine engine(model.path(), options);
    const std::vector<float> expected = model.logprobs(engine);
    ASSERT_EQ(expected.size(), 4U);
    for (const int cached : {model.request.pictures[0].firsts[0] + 20, model.request.pictures[0].end() + 1}) {
      engine.reset();
      model.request.checkpoints = {cached};
      auto beside = std::async(std::launch::async, [&] { return model.logprobs(engine); });
      EXPECT_EQ(model.logprobs(engine), expected);
      EXPECT_EQ(beside.get(), expected);
      EXPECT_EQ(model.logprobs(engine), expected);
    }
  }
}

TEST(Pictures, OneThatMemoryCannotHoldIsRefusedAndTheEngineGoesOn) {
  SeeingModel model(kTinyGemmaMixture, kTinyGemmaTower, 20);
  EngineOptions options = encoder_options("cpu");
  options.memory = plan_memory(model.path(), options).total() + (30 << 20);
  Engine engine(model.path(), options);
  Request large = model.request;
  large.pictures[1].file = noise_png(3000, 2000);
  EXPECT_TRUE(is_refused(ErrorKind::kOutOfMemory, "the picture needs", [&] { engine.generate(large); }));
  EXPECT_EQ(model.logprobs(engine).size(), 4U);
}

void expect_the_cpus_results(const char* device, int picture_tokens) {
  for (const auto& [text, tower] :
       {std::pair{kTinyGemmaMixture, kTinyGemmaTower}, {kTinyQwenMixture, kTinyQwenTower}}) {
    const SeeingModel model(text, tower, picture_tokens);
    Engine cpu(model.path(), encoder_options("cpu"));
    Engine gpu(model.path(), encoder_options(device));
    EXPECT_THAT(model.logprobs(gpu), testing::Pointwise(testing::FloatNear(0.03F), model.logprobs(cpu)));
  }
  const TemporaryFolder folder;
  ModelInfo info;
  info.spec = tiny_spec(R"({"model_type": "bert"})");
  info.embedder.emplace();
  write_tiny_model(folder / "model", Encoding::kQ8, 1, info, Tokenizer::bytes().serialize());
  std::mt19937 random(1);
  const std::vector<EmbedderInput> inputs = {
      {random_tokens(random, 3)}, {random_tokens(random, 300), 100}, {random_tokens(random, 65)}};
  Engine gpu(folder / "model", encoder_options(device));
  const std::vector<std::vector<float>> batch = gpu.embed(inputs, {});
  const std::vector<std::vector<float>> expected = Engine(folder / "model", encoder_options("cpu")).embed(inputs, {});
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_LT(relative_error(batch[i], expected[i]), 0.02);
    EXPECT_EQ(gpu.embed({&inputs[i], 1}, {}).front(), batch[i]);
  }
}

TEST(GpuEncoders, GiveTheCpusResults) {
  if (!tests_gpu()) GTEST_SKIP();
  expect_the_cpus_results("cuda", 600);
}

TEST(VulkanEncoders, GiveTheCpusResults) {
  if (!tests_vulkan()) GTEST_SKIP();
  expect_the_cpus_results("vulkan", 35);
}

}  // namespace
}  // namespace coppice
