#include "backend/deferred_gpu.h"
#include "backend/gpu_presence.h"
#include "decode/drafters/draft_model.h"
#include "model/tiny_model.h"

namespace coppice {
namespace {

using DraftLogits = std::map<TokenId, float>;

// The logits for the nodes of a small tree at several places in a text, which arrives a few tokens at a time.
std::vector<DraftLogits> drafts_on(const char* device, const PackedFile& file, const DrafterSpec& spec,
                                   const ModelSpec& target_spec, KvType kv_type) {
  const auto backend = make_test_backend(device);
  const auto target = tiny_model(*backend, Encoding::kF16, 1, target_spec, {.kv_type = kv_type});
  const auto model = load_trained_drafter(*target, file, spec, kTinyVocab, 40);
  const auto owned = model->new_drafter();
  DraftSession* drafter = owned.get();
  std::vector<DraftLogits> all;
  const auto keep = [&](const Shortlist& shortlist) {
    DraftLogits& logits = all.emplace_back();
    for (size_t i = 0; const TokenId token : shortlist.tokens) logits[token] = shortlist.logits[i++];
  };
  std::mt19937 random(2);
  const auto text = random_tokens(random, 120);
  Sequence sequence = target->new_sequence();
  drafter->watch(sequence);
  for (const int count : {53, 1, 7, 2, 1, 16, 3, 1, 1}) {
    const int kept = sequence.length();
    const PassResult pass = target->forward({.sequence = &sequence, .prompt = std::span(text).subspan(kept, count)},
                                            {.features = model->traits().features});
    drafter->follow(std::span(text).first(sequence.length() + 1), kept);
    drafter->absorb(pass, 0, count);
    for (const TokenId token : std::span(text).subspan(kept, count)) model->head().want(token);
    model->run_blocks({&drafter, 1});
    for (int depth = 0; drafter->marginal(depth) != nullptr; ++depth) keep(*drafter->marginal(depth));
    for (int depth = 0, parent = -1; depth < std::min(model->traits().depth, 3); ++depth) {
      std::vector<Shortlist> out(depth == 0 ? 1 : 2);
      if (depth > 0) drafter->add(7, parent);
      parent = drafter->add(depth == 0 ? text[sequence.length()] : 8, parent);
      model->run({&drafter, 1}, out);
      std::ranges::for_each(out, keep);
    }
  }
  return all;
}

void expect_the_references_drafts(const char* device, const ModelSpec& target, KvType kv_type) {
  const TemporaryFolder folder;
  for (const ModelInfo& info : tiny_drafters(target)) {
    const DrafterSpec& spec = info.drafter.value();
    write_tiny_model(folder / spec.kind(), Encoding::kF16, 3, info);
    const PackedFile file(folder / spec.kind());
    const auto expected = drafts_on("reference", file, spec, target, kv_type);
    const auto found = drafts_on(device, file, spec, target, kv_type);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t node = 0; node < found.size(); ++node) {
      ASSERT_EQ(found[node].size(), expected[node].size());
      int others = 0;
      for (const auto& [token, logit] : found[node]) {
        const auto match = expected[node].find(token);
        others += match == expected[node].end() ? 1 : 0;
        if (match == expected[node].end()) continue;
        ASSERT_NEAR(logit, match->second, kv_type == KvType::kF16 ? 0.02 : 0.2) << spec.kind() << ", node " << node;
      }
      EXPECT_LE(others, 1) << spec.kind() << ", node " << node;  // A near tie for the last place may go either way.
    }
  }
}

TEST(CpuDrafters, MatchTheReference) {
  for (const KvType type : {KvType::kF16, KvType::kQ8})
    expect_the_references_drafts("cpu", tiny_spec(kTinyGemmaMixture), type);
}

TEST(GpuDrafters, MatchTheReference) {
  if (!tests_gpu()) GTEST_SKIP();
  expect_the_references_drafts("cuda", tiny_spec(), KvType::kF16);
  for (const KvType type : {KvType::kF16, KvType::kQ8})
    expect_the_references_drafts("cuda", tiny_spec(kTinyGemmaMixture), type);
}

TEST(VulkanDrafters, MatchTheReference) {
  if (!tests_vulkan()) GTEST_SKIP();
  expect_the_references_drafts("vulkan", tiny_spec(), KvType::kF16);
  expect_the_references_drafts("vulkan", tiny_spec(kTinyGemmaMixture), KvType::kQ8);
}

}  // namespace
}  // namespace coppice
