#include "backend/deferred_gpu.h"
#include "backend/gpu_presence.h"
#include "model/prefill.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

using Logits = std::vector<float>;

Logits kept(std::span<const float> logits) { return {logits.begin(), logits.end()}; }

Logits next_logits(Model& model, Sequence& sequence, TokenId token) {
  TokenTree tree;
  tree.add(token, -1);
  Logits logits = kept(model.forward({.sequence = &sequence, .tree = &tree, .logit_rows = 1}).logits);
  sequence.commit(std::array{0});
  return logits;
}

Logits logits_after(Model& model, std::span<const TokenId> text) {
  Sequence sequence = model.new_sequence();
  return kept(prefill(model, sequence, text, true));
}

TokenTree random_tree(std::mt19937& random, int size) {
  TokenTree tree;
  for (const TokenId token : random_tokens(random, size)) {
    tree.add(token, tree.size() == 0 ? -1 : tree.size() - 1 - static_cast<int>(random() % std::min(tree.size(), 5)));
  }
  return tree;
}

std::vector<int> path_to(const TokenTree& tree, int node) {
  std::vector<int> path;
  for (; node >= 0; node = tree.parent(node)) path.insert(path.begin(), node);
  return path;
}

struct TinyKind {
  const char* name;
  Encoding quant;
  const char* changes = "{}";
  KvType kv_type = KvType::kF16;
  const char* device = "cpu";
  bool is_split = false;  // Its first layer runs on the CPU.
};

void PrintTo(const TinyKind& kind, std::ostream* out) { *out << kind.name; }

class TreePass : public testing::TestWithParam<TinyKind> {
 protected:
  std::unique_ptr<Model> load(Backend& backend) const {
    const bool splits = GetParam().is_split && backend.device().is_gpu;
    return tiny_model(backend, GetParam().quant, 1, tiny_spec(GetParam().changes),
                      {.kv_type = GetParam().kv_type,
                       .first_backend = splits ? host_.get() : nullptr,
                       .first_layers = splits ? 1 : 0});
  }

  std::mt19937 random_{3};
  std::unique_ptr<Backend> host_ = make_backend("cpu", 2);
  std::unique_ptr<Backend> backend_ = make_test_backend(GetParam().device, 3);
  std::unique_ptr<Model> model_ = load(*backend_);
  Sequence sequence_ = model_->new_sequence();
};

TEST_P(TreePass, EachNodeIsBitIdenticalToDecodingItsPathAndRejectedNodesLeaveNoTrace) {
  const auto one_thread = make_test_backend(GetParam().device, 1);
  const auto plain_model = load(*one_thread);
  Sequence plain = plain_model->new_sequence();
  const auto prompt = random_tokens(random_, 45);
  prefill(*model_, sequence_, prompt, false);
  for (const TokenId token : prompt) next_logits(*plain_model, plain, token);

  for (const int size : {1, 2, 7, 32, 5, 64, 13}) {
    const TokenTree tree = random_tree(random_, size);
    const auto logits = model_->forward({.sequence = &sequence_, .tree = &tree, .logit_rows = size}).logits;
    std::vector<Sequence> after;
    for (int node = 0; node < size; ++node) {
      after.push_back((node == 0 ? plain : after[tree.parent(node)]).snapshot());
      ASSERT_EQ(kept(logits.subspan(node * kTinyVocab, kTinyVocab)),
                next_logits(*plain_model, after.back(), tree.token(node)))
          << "node " << node << " of " << size;
    }
    const int last = size - 1 - static_cast<int>(random_() % std::min(size, 4));
    sequence_.commit(path_to(tree, last));
    plain = std::move(after[last]);
    ASSERT_EQ(sequence_.length(), plain.length());
  }
  EXPECT_GT(sequence_.length(), kPageSlots);
}

TEST_P(TreePass, ATreeCanGrowOverSeveralPasses) {
  const TokenTree whole = random_tree(random_, 20);
  const Logits expected = kept(model_->forward({.sequence = &sequence_, .tree = &whole, .logit_rows = 20}).logits);
  Sequence other = model_->new_sequence();
  TokenTree tree;
  Logits grown;
  for (int first = 0; first < 20; first += 4) {
    for (int node = first; node < first + 4; ++node) tree.add(whole.token(node), whole.parent(node));
    const auto part = model_->forward({.sequence = &other, .tree = &tree, .first_node = first, .logit_rows = 4}).logits;
    grown.insert(grown.end(), part.begin(), part.end());
  }
  EXPECT_EQ(grown, expected);
}

TEST_P(TreePass, ChunksBatchesAndTruncationChangeNothing) {
  const auto text = random_tokens(random_, 290);
  const auto other_text = random_tokens(random_, 131);
  Logits expected = logits_after(*model_, text);
  const Logits other_expected = logits_after(*model_, other_text);
  expected.insert(expected.end(), other_expected.begin(), other_expected.end());

  prefill(*model_, sequence_, std::span(text).first(77), false);
  prefill(*model_, sequence_, other_text, false);
  sequence_.truncate(70);
  Sequence other = model_->new_sequence();
  const std::array items = {
      PassItem{.sequence = &sequence_, .prompt = std::span(text).subspan(sequence_.length()), .logit_rows = 1},
      PassItem{.sequence = &other, .prompt = other_text, .logit_rows = 1}};
  EXPECT_EQ(kept(model_->forward(items).logits), expected);
}

TEST_P(TreePass, AgreesWithTheReferenceBackend) {
  const auto reference = make_backend("reference");
  const auto text = random_tokens(random_, 30);
  const auto all_logits = [&](Model& model) {
    Sequence sequence = model.new_sequence();
    return kept(model.forward({.sequence = &sequence, .prompt = text, .logit_rows = 30}).logits);
  };
  const double error = relative_error(all_logits(*model_), all_logits(*load(*reference)));
  RecordProperty("relative_error", std::to_string(error));
  EXPECT_LT(error, GetParam().quant == Encoding::kF16 ? 1e-3 : 5e-2);
}

// With no dense branch, two layers would ask too seldom whether they are cancelled.
constexpr const char* kDeeperGptOss = R"({"model_type": "gpt_oss", "num_hidden_layers": 3, "sliding_window": 7,
    "num_local_experts": 8, "num_experts_per_tok": 2})";

std::vector<TinyKind> tiny_kinds(const char* device) {
  std::vector<TinyKind> kinds = {{"q4", Encoding::kQ4},
                                 {"q8", Encoding::kQ8},
                                 {"f16", Encoding::kF16},
                                 {"q8_kv", Encoding::kQ4G32, "{}", KvType::kQ8},
                                 {"delta_net", Encoding::kQ4, kTinyQwenMixture},
                                 {"window", Encoding::kQ4G64, kTinyGemmaMixture},
                                 {"linked_layers", Encoding::kF16, kTinySmallGemma},
                                 {"growing_queries", Encoding::kF16, kTinyMinistral},
                                 {"sinks", Encoding::kF16, kDeeperGptOss},
                                 {"convolution", Encoding::kF16, kTinyLfmMixture}};
  for (TinyKind& kind : kinds) kind.device = device;
  return kinds;
}

INSTANTIATE_TEST_SUITE_P(Models, TreePass, testing::ValuesIn(tiny_kinds("cpu")), testing::PrintToStringParamName());
std::vector<TinyKind> split_kinds(const char* device) {
  std::vector<TinyKind> kinds = tiny_kinds(device);
  std::erase_if(kinds, [](const TinyKind& kind) { return tiny_spec(kind.changes).shares_kv_of(0); });
  for (TinyKind& kind : kinds) kind.is_split = true;
  return kinds;
}

INSTANTIATE_TEST_SUITE_P(Split, TreePass, testing::ValuesIn(split_kinds("separate")),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(CudaSplit, TreePass,
                         testing::ValuesIn(tests_gpu() ? split_kinds("cuda") : std::vector<TinyKind>()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, TreePass, testing::ValuesIn(tests_gpu() ? tiny_kinds("cuda") : std::vector<TinyKind>()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Vulkan, TreePass,
                         testing::ValuesIn(tests_vulkan() ? tiny_kinds("vulkan") : std::vector<TinyKind>()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(VulkanFlipped, TreePass,
                         testing::ValuesIn(tests_vulkan() ? split_kinds("vulkan_flipped") : std::vector<TinyKind>()),
                         testing::PrintToStringParamName());

TEST(Weights, GiveTheSameLogitsInABufferForEachLayer) {
  DeviceInfo device = choose_devices("cpu", 2).host;
  std::mt19937 random(1);
  const auto text = random_tokens(random, 9);
  for (const char* changes : {kTinyQwenMixture, kTinySmallGemma}) {
    std::vector<std::pair<Logits, uint64_t>> results;
    for (const uint64_t largest : {UINT64_MAX, uint64_t{1}}) {
      device.largest_buffer = largest;
      const auto backend = device.make_backend(device);
      const auto model = tiny_model(*backend, Encoding::kQ4, 1, tiny_spec(changes));
      results.emplace_back(logits_after(*model, text), model->weight_bytes());
    }
    EXPECT_EQ(results[0], results[1]);
  }
}

TEST_P(TreePass, ACancelledPassLeavesTheSequenceAsItWas) {
  const auto text = random_tokens(random_, 80);
  prefill(*model_, sequence_, std::span(text).first(70), false);
  int layers = 0;
  const std::function<bool()> cancelled = [&] { return ++layers == (backend_->device().is_gpu ? 3 : 6); };
  EXPECT_TRUE(is_refused(ErrorKind::kCancelled, "", [&] {
    prefill(*model_, sequence_, random_tokens(random_, 200), true, {.cancelled = &cancelled});
  }));
  EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "token 100",
                         [&] { prefill(*model_, sequence_, std::array{100}, true); }));
  EXPECT_EQ(sequence_.length(), 70);
  const Logits logits = kept(prefill(*model_, sequence_, std::span(text).subspan(70), true));
  EXPECT_EQ(logits, logits_after(*model_, text));
}

TEST(Model, TapsGiveEachLayersOutput) {
  const auto backend = make_backend("cpu", 2);
  const auto model = tiny_model(*backend);
  const auto tapped = [&](const std::vector<int>& taps) {
    Sequence sequence = model->new_sequence();
    const std::array prompt = {5, 6};
    const auto result = model->forward({.sequence = &sequence, .prompt = prompt}, {.features = {taps}});
    return kept(backend->view(result.tapped, taps.size() * 2 * model->spec().width));
  };
  const Logits last = tapped({1});
  const Logits first = tapped({0});
  EXPECT_NE(first, last);
  Logits expected;
  for (const int start : {0, model->spec().width}) {
    for (const Logits* tap : {&last, &first})
      std::copy_n(tap->begin() + start, model->spec().width, std::back_inserter(expected));
  }
  EXPECT_EQ(tapped({1, 0}), expected);
}

TEST(Model, NamesATensorThatDoesNotFitItsSpec) {
  const TemporaryFolder folder;
  write_tiny_model(folder / "model", Encoding::kQ4, 1);
  const PackedFile file(folder / "model");
  const auto backend = make_backend("cpu", 1);
  ModelSpec spec = read_model_info(file).spec;
  spec.layers.pop_back();
  EXPECT_TRUE(
      is_refused(ErrorKind::kCorrupt, "layers.1.ffn.down belongs to no part", [&] { Model(*backend, file, spec); }));
  spec.layers[0].dense.width = 64;
  EXPECT_TRUE(
      is_refused(ErrorKind::kCorrupt, "layers.0.ffn.gate is not a matrix", [&] { Model(*backend, file, spec); }));
}

}  // namespace
}  // namespace coppice
