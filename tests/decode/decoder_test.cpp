#include "backend/gpu_presence.h"
#include "backend/reference/reference_backend.h"
#include "benchmark/lone_decoder.h"
#include "benchmark/rule_growth.h"
#include "benchmark/watched_growth.h"
#include "decode/drafters/suffix_lookup.h"
#include "decode/drafters/token_recycling.h"
#include "model/tiny_model.h"

namespace coppice {

static void PrintTo(const Sampling& sampling, std::ostream* out) { *out << "seed" << sampling.seed; }

namespace {

using Tokens = std::vector<TokenId>;
constexpr int kReplyTokens = 70;

// Knows the right text. It proposes, with full confidence, either that or anything but that.
class ScriptedDrafter final : public Drafter {
 public:
  ScriptedDrafter(Tokens text, bool right) : text_(std::move(text)), right_(right) {}

  void propose(const DraftPoint& point, const Sampler& /*sampler*/, Candidates& candidates) override {
    const TokenId next = text_[std::min(point.text.size(), text_.size() - 1)];
    *candidates.entry(right_ ? next : (next + 1) % kTinyVocab) = {
        .token = right_ ? next : (next + 1) % kTinyVocab, .match_length = 60, .match_count = 3, .match_share = 1};
    candidates.entry((next + 2) % kTinyVocab);
  }

 private:
  Tokens text_;
  bool right_;
};

struct Decoded {
  Tokens text;  // The prompt and the reply.
  std::vector<Step> steps;
};

Decoded decode(LoneDecoder& decoder, const Tokens& prompt, const Sampling& sampling, int count = kReplyTokens,
               int depth_limit = 1000) {
  Decoded result{prompt, {}};
  const auto emit = [&](const Settled& settled) {
    result.text.push_back(settled.token);
    return --count > 0;
  };
  decoder.start(prompt, sampling, emit);
  while (count > 0) result.steps.push_back(decoder.step(depth_limit, emit));
  return result;
}

class Speculation : public testing::TestWithParam<Sampling> {
 protected:
  Tokens plain(const Tokens& prompt) {
    const auto one_thread = make_backend("cpu", 1);
    const auto model = tiny_model(*one_thread);
    LoneDecoder decoder(*model, kTinyVocab, {}, 0);
    return decode(decoder, prompt, GetParam()).text;
  }

  static DraftSources every_drafter(DraftModel& model) {
    DraftSources drafters{{}, &model};
    drafters.cheap.push_back(std::make_unique<SuffixLookup>());
    drafters.cheap.push_back(std::make_unique<TokenRecycling>());
    return drafters;
  }

  DraftSources scripted(bool right) {
    DraftSources drafters;
    drafters.cheap.push_back(std::make_unique<ScriptedDrafter>(expected_, right));
    return drafters;
  }

  std::mt19937 random_{11};
  std::unique_ptr<Backend> backend_ = make_backend("cpu", 3);
  std::unique_ptr<Model> target_ = tiny_model(*backend_);
  Tokens prompt_ = random_tokens(random_, 20);
  Tokens expected_ = plain(prompt_);
};

TEST_P(Speculation, TheTextIsThatOfPlainDecodingWithAnyDrafterAndTreeSize) {
  const auto similar = make_small_draft_model(tiny_model(*backend_, Encoding::kQ8), kTinyVocab, 40);
  const auto unrelated = make_small_draft_model(tiny_model(*backend_, Encoding::kQ4, 2), kTinyVocab);
  for (const int size : {0, 1, 2, 5, 16, 32}) {
    std::array choices = {every_drafter(*similar), every_drafter(*unrelated), scripted(true), scripted(false)};
    for (size_t i = 0; i < choices.size(); ++i) {
      LoneDecoder decoder(*target_, kTinyVocab, std::move(choices[i]), size);
      const Decoded decoded = decode(decoder, prompt_, GetParam());
      ASSERT_EQ(decoded.text, expected_) << "drafters " << i << ", size " << size;
      if (i == 2 && size > 1) {
        EXPECT_LE(std::ssize(decoded.steps), kReplyTokens / 2);
      }
    }
  }
}

TEST_P(Speculation, ADrafterEqualToTheTargetIsAcceptedToFullDepth) {
  const auto twin = make_small_draft_model(tiny_model(*backend_), kTinyVocab);
  int judged = 0;
  const auto first_choice_is_picked = [&](Candidates candidates, bool with_model, TokenId picked) {
    judged += with_model ? 1 : 0;
    EXPECT_EQ(candidates.entry(picked)->model.first, with_model);
  };
  LoneDecoder decoder(*target_, kTinyVocab, {{}, twin.get()}, 32, watched_growth(first_choice_is_picked));
  EXPECT_EQ(decode(decoder, prompt_, GetParam()).text, expected_);
  EXPECT_GT(judged, kReplyTokens / 2);

  // Once it has earned the trust, every tree holds its whole chain.
  decode(decoder, prompt_, GetParam(), 400);
  constexpr int kDepth = 5;
  for (const Step& step : decode(decoder, prompt_, GetParam(), 1 + 10 * (kDepth + 1), kDepth + 1).steps) {
    EXPECT_EQ(step.accepted, kDepth);
  }
}

TEST_P(Speculation, TheTextIsThatOfPlainDecodingWithATrainedDrafterAndUnderARule) {
  const TemporaryFolder folder;
  for (const ModelInfo& info : tiny_drafters()) {
    const DrafterSpec& spec = info.drafter.value();
    write_tiny_model(folder / spec.kind(), Encoding::kQ4, 3, info);
    const auto model = load_trained_drafter(*target_, PackedFile(folder / spec.kind()), spec, kTinyVocab, 40);
    const int rounds = model->traits().depth > 0 ? 3 : 0;
    for (const auto& [size, rule] : {std::pair<int, TreeRule>{0, {}}, {32, {}}, {4, {1, rounds}}, {16, {4, rounds}}}) {
      LoneDecoder decoder(*target_, kTinyVocab, every_drafter(*model), size,
                          rule.width > 0 ? growth_by(rule) : Growth());
      const Decoded decoded = decode(decoder, prompt_, GetParam());
      ASSERT_EQ(decoded.text, expected_) << spec.kind() << ", size " << size;
      if (rule.width > 0) {
        EXPECT_EQ(decoded.steps.front().nodes, size) << spec.kind();
      }
    }
  }
}

// Its DeviceSampler always draws token 0, so a text shows who sampled it.
class BlindSamplerBackend final : public ReferenceBackend, DeviceSampler {
 public:
  DeviceSampler* sampler() override { return this; }

 private:
  std::span<const Drawn> draw(const Draws& draws) override {
    drawn_.assign(draws.rows.size(), {});
    return drawn_;
  }
  std::span<const Selected> select_best(const SplitRows& /*rows*/, int /*count*/) override { return {}; }
  std::span<const float> gather(DevicePtr<const float> /*values*/, std::span<const int32_t> /*places*/) override {
    return {};
  }

  std::vector<Drawn> drawn_;
};

TEST(FurtherSamplers, GiveThePlainTextOnTreesAndBesideADeviceSampler) {
  constexpr int kTokens = 24;
  ReferenceBackend host;
  BlindSamplerBackend device;
  const auto on_host = tiny_model(host);
  const auto on_device = tiny_model(device);
  const Tokens prompt = {3, 4, 5, 3, 4, 6, 3};
  LoneDecoder blind(*on_device, kTinyVocab, {}, 0);
  ASSERT_THAT(decode(blind, {7}, {}, 3).text, testing::ElementsAre(7, 0, 0, 0));

  for (const Sampling& sampling : {Sampling{.temperature = 0, .dry_multiplier = 5, .dry_allowed_length = 1},
                                   Sampling{.temperature = 0, .repetition_penalty = 3, .repeat_last_n = 2},
                                   Sampling{.top_n_sigma = 2, .typical_p = 0.8F, .xtc_probability = 0.5F},
                                   Sampling{.top_k = 9, .dynatemp_range = 0.5F, .adaptive_target = 0.2F},
                                   Sampling{.mirostat = 1}, Sampling{.mirostat = 2, .mirostat_tau = 3}}) {
    LoneDecoder plain(*on_host, kTinyVocab, {}, 0);
    const Tokens expected = decode(plain, prompt, sampling, kTokens).text;
    for (Model* target : {on_host.get(), on_device.get()}) {
      DraftSources drafters;
      drafters.cheap.push_back(std::make_unique<ScriptedDrafter>(expected, true));
      LoneDecoder decoder(*target, kTinyVocab, std::move(drafters), 8);
      const Decoded decoded = decode(decoder, prompt, sampling, kTokens);
      EXPECT_EQ(decoded.text, expected);
      EXPECT_LE(std::ssize(decoded.steps), kTokens / 2);
    }
  }
}

TEST(DraftHead, GivesTheHeadsLogitsForItsCoreAndForTokensLatelyWanted) {
  constexpr int kVocab = 5000;
  const auto backend = make_backend(tests_gpu() ? "cuda" : "cpu", 2);
  const auto model = tiny_model(*backend, Encoding::kQ4, 1, tiny_spec(R"({"vocab_size": 5003, "hidden_size": 8})"));
  Sequence sequence = model->new_sequence();
  const PassResult pass =
      model->forward({.sequence = &sequence, .prompt = std::array{1, 2}}, {.features = {.hidden = true}});
  const Buffer whole = backend->allocate(5003 * sizeof(float));
  backend->project({pass.hidden + 8, 1}, std::array{Projection{&model->head(), whole.as<float>()}});
  const auto logits = backend->view(whole.as<float>(), 5003);
  DraftHead head(*model, kVocab, 50);
  Shortlist all;
  const auto offers = [&](TokenId token) { return std::ranges::count(all.tokens, token) == 1; };
  for (TokenId token = 0; token < 5003; ++token) {
    head.want(token);
    head.want(77);
    if (token % 500 != 2) continue;
    head.project({pass.hidden, 2}, kVocab);
    head.shortlist(1, all);
    EXPECT_TRUE(offers(49) && offers(77) && offers(std::min(token, kVocab - 1)) && !offers(kVocab));
    for (size_t i = 0; i < all.tokens.size(); ++i) ASSERT_EQ(all.logits[i], logits[all.tokens[i]]);
  }
  EXPECT_FALSE(offers(78));
  for (TokenId token = 0; token < kVocab; ++token) head.want(token);  // More at once than there are places for.
  head.project({pass.hidden, 2}, kVocab);
  head.shortlist(1, all);
  for (size_t i = 0; i < all.tokens.size(); ++i) ASSERT_EQ(all.logits[i], logits[all.tokens[i]]);
  std::array<Shortlist, 2> best;
  std::ranges::sort(all.logits, std::greater());
  for (const size_t count : {1, 7, 512}) {
    head.project({pass.hidden, 2}, count);
    head.shortlist(1, best[1]);
    std::vector<float> found = best[1].logits;
    std::ranges::sort(found, std::greater());
    EXPECT_THAT(found, testing::ElementsAreArray(all.logits.data(), count));
  }
  best[0] = {{3}, {0}};
  head.add_products({pass.hidden, 2}, best);
  for (size_t i = 0; const TokenId token : best[1].tokens) ASSERT_EQ(best[1].logits[i++], 2 * logits[token]);
}

INSTANTIATE_TEST_SUITE_P(Samplers, Speculation,
                         testing::Values(Sampling{.temperature = 0}, Sampling{.temperature = 1.5F, .seed = 1},
                                         Sampling{.temperature = 0.8F,
                                                  .top_k = 30,
                                                  .top_p = 0.9F,
                                                  .min_p = 0.02F,
                                                  .repetition_penalty = 1.2F,
                                                  .presence_penalty = 0.3F,
                                                  .frequency_penalty = 0.2F,
                                                  .seed = 2}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace coppice
