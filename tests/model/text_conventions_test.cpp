#include "model/text_conventions.h"

#include <gtest/gtest.h>

namespace coppice {
namespace {

const TextConventions kAdvice = {.plain = {.temperature = 0.7F, .top_p = 0.8F, .presence_penalty = 1.5F},
                                 .thinking = {.temperature = 1, .top_p = 0.95F, .presence_penalty = 1.5F}};

TEST(SamplingDefaults, ComeFromTheUserThenTheFilesThenTheFamily) {
  const SamplingOptions chosen = with_defaults({.top_k = 3}, {.temperature = 0.3F, .top_k = 9}, kAdvice, false);
  EXPECT_EQ(chosen.top_k, 3);
  EXPECT_EQ(chosen.temperature, 0.3F);
  EXPECT_EQ(chosen.top_p, 0.8F);
  EXPECT_EQ(chosen.min_p, std::nullopt);
}

TEST(SamplingDefaults, AFileWrittenForThinkingDoesNotGovernPlainReplies) {
  const SamplingOptions files = {.temperature = 1, .top_p = 0.95F};
  EXPECT_EQ(with_defaults({}, files, kAdvice, true).temperature, 1);
  EXPECT_EQ(with_defaults({}, files, kAdvice, false).temperature, 0.7F);
}

TEST(SamplingDefaults, AdvisedPenaltiesLeaveGreedyRepliesAlone) {
  EXPECT_EQ(with_defaults({}, {}, kAdvice, true).presence_penalty, 1.5F);
  EXPECT_EQ(with_defaults({.temperature = 0}, {}, kAdvice, true).presence_penalty, std::nullopt);
  EXPECT_EQ(with_defaults({}, {.temperature = 0}, kAdvice, false).presence_penalty, std::nullopt);
  EXPECT_EQ(with_defaults({.temperature = 0}, {.repetition_penalty = 1.1F}, kAdvice, false).repetition_penalty, 1.1F);
}

}  // namespace
}  // namespace coppice
