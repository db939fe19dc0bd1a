#include "text/thoughts.h"

#include <gtest/gtest.h>

namespace coppice {
namespace {

const ThoughtMarkers kThinkTags = {"<think>", "</think>"};

// Every size of piece must give the same.
void expect_split(std::string_view text, ThoughtState start, const ReplyPiece& expected,
                  const ThoughtMarkers& markers = kThinkTags) {
  for (size_t size = 1; size <= text.size(); ++size) {
    ThoughtSplitter splitter(markers, start);
    ReplyPiece whole;
    for (size_t at = 0; at < text.size() + size; at += size) {
      const ReplyPiece piece = at < text.size() ? splitter.push(text.substr(at, size)) : splitter.finish();
      whole.thought += piece.thought;
      whole.answer += piece.answer;
    }
    EXPECT_EQ(whole.thought, expected.thought) << text << " in pieces of " << size;
    EXPECT_EQ(whole.answer, expected.answer) << text << " in pieces of " << size;
  }
}

TEST(Thoughts, AreOpenedByTheModelOrThePrompt) {
  expect_split("\n<think>\na < b\n\nso a\n</think>\n\n  a\n", ThoughtState::kUndecided, {"a < b\n\nso a", "  a\n"});
  expect_split("a</th</think>b", ThoughtState::kOpen, {"a</th", "b"});
  expect_split("<think>again</think>b", ThoughtState::kOpen, {"again", "b"});
  expect_split("\n</think>\n\nb", ThoughtState::kOpen, {"", "b"});
  expect_split("<think>anyway</think>b", ThoughtState::kClosed, {"anyway", "b"});
  expect_split("<|channel>thought\na\n<channel|>b", ThoughtState::kUndecided, {"a", "b"},
               {"<|channel>thought", "<channel|>"});
}

TEST(Thoughts, LeaveQuotedMarkersAndPlainRepliesAlone) {
  for (const std::string text : {"Write <think> and </think>.", "\n <thin", " \n", "<thinker>", "</think>"}) {
    expect_split(text, ThoughtState::kUndecided, {"", text});
  }
  expect_split("use <think></think><think>x</think>", ThoughtState::kOpen, {"use <think>", "<think>x</think>"});
  expect_split("<think>a</think>b", ThoughtState::kUndecided, {"", "<think>a</think>b"}, {});
}

TEST(Thoughts, ThatAreCutOffAreNoAnswer) {
  expect_split("<think>so far\n", ThoughtState::kUndecided, {"so far", ""});
  expect_split("so far </thi", ThoughtState::kOpen, {"so far </thi", ""});
  expect_split(" <thi", ThoughtState::kOpen, {"<thi", ""});
}

TEST(Thoughts, AreStreamedAsSoonAsTheyAreCertain) {
  ThoughtSplitter splitter(kThinkTags, ThoughtState::kOpen);
  EXPECT_EQ(splitter.push("one <"), (ReplyPiece{"one", ""}));
  EXPECT_EQ(splitter.push(" two</think>\nthree <"), (ReplyPiece{" < two", "three <"}));
}

TEST(Thoughts, OnlyMarkupDecidesWhereAPromptEnds) {
  EXPECT_EQ(thought_state_after({"Hi<think>\n", {{0, 2}}}, kThinkTags), ThoughtState::kOpen);
  EXPECT_EQ(thought_state_after({"Hi<think>\n\n</think>\n\n", {{0, 2}}}, kThinkTags), ThoughtState::kClosed);
  EXPECT_EQ(thought_state_after({"Hi<think>\n", {{0, 9}}}, kThinkTags), ThoughtState::kUndecided);
  EXPECT_EQ(thought_state_after({"Hi<think>\n", {}}, {}), ThoughtState::kUndecided);
}

}  // namespace
}  // namespace coppice
