#include "text/reply_text.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace coppice {
namespace {

using ReplyPieces = std::vector<std::string>;

// What each byte's push returned, and then what finish did.
ReplyPieces reply_by_bytes(std::string_view bytes, const std::vector<std::string>& stop = {}) {
  ReplyText reply(Tokenizer::bytes(), stop);
  ReplyPieces pieces;
  for (const char byte : bytes) pieces.push_back(reply.push(static_cast<uint8_t>(byte)).answer);
  pieces.push_back(reply.finish().answer);
  return pieces;
}

TEST(ReplyText, HoldsBackPartOfACharacter) {
  EXPECT_EQ(reply_by_bytes("\xF0\x9F\xA6\x8A\x9C!"), (ReplyPieces{"", "", "", "\U0001F98A", "\uFFFD", "!", ""}));
}

TEST(ReplyText, SeeksNoStopStringInsideACall) {
  for (const auto& [stop, text] : {std::pair("b", "a<c>b</c>a"), std::pair("</c>", "a<c>b"), std::pair("<c>", "a")}) {
    ReplyText reply(Tokenizer::bytes(), {stop}, {}, ThoughtState::kClosed, {}, {{"<c>"}, "</c>"});
    std::string answer;
    for (const char byte : std::string_view("a<c>b</c>ab")) answer += reply.push(byte).answer;
    EXPECT_EQ(answer, text);
    EXPECT_TRUE(reply.stopped());
  }
}

TEST(ReplyText, ReplacesWhatCanNeverBeACharacter) {
  EXPECT_EQ(reply_by_bytes("\xF0\x9F"), (ReplyPieces{"", "", "\uFFFD"}));
  EXPECT_EQ(reply_by_bytes("\xE2\x82x"), (ReplyPieces{"", "", "\uFFFDx", ""}));
  EXPECT_EQ(reply_by_bytes("\xE2\xC3\xA9"), (ReplyPieces{"", "\uFFFD", "é", ""}));
  EXPECT_EQ(reply_by_bytes("\xED\xA0"), (ReplyPieces{"", "\uFFFD\uFFFD", ""}));  // The start of a surrogate.
  EXPECT_EQ(reply_by_bytes("\xC0\xFF"), (ReplyPieces{"\uFFFD", "\uFFFD", ""}));
}

TEST(ReplyText, HoldsBackWhatMayBeginAStopString) {
  EXPECT_EQ(reply_by_bytes("xaaabc", {"aab"}), (ReplyPieces{"x", "", "", "a", "", "", ""}));
  EXPECT_EQ(reply_by_bytes("aaxa", {"aab"}), (ReplyPieces{"", "", "aax", "", "a"}));
  EXPECT_EQ(reply_by_bytes("xab", {"b", "ab"}), (ReplyPieces{"x", "", "", ""}));
  EXPECT_EQ(reply_by_bytes("abc", {"abc", "b"}), (ReplyPieces{"", "a", "", ""}));
}

TEST(ReplyText, StopsInsideATokenAndSkipsSpecialOnes) {
  const Tokenizer tokenizer = Tokenizer::from_json(
      R"({"added_tokens": [{"id": 2, "content": "<end>", "special": true}, {"id": 3, "content": "<think>"}],
          "model": {"vocab": {"one.": 0, ".two": 1}, "merges": []}})",
      "test");
  ReplyText reply(tokenizer, {".."});
  EXPECT_EQ(reply.push(3).answer, "<think>");
  EXPECT_EQ(reply.push(0).answer, "one");
  EXPECT_EQ(reply.push(2).answer, "");
  EXPECT_EQ(reply.push(99).answer, "");
  EXPECT_FALSE(reply.stopped());
  EXPECT_EQ(reply.push(1).answer, "");
  EXPECT_TRUE(reply.stopped());
  EXPECT_EQ(reply.finish().answer, "");
}

TEST(ReplyText, KeepsSpecialTokensThatAreMarkers) {
  const Tokenizer tokenizer = Tokenizer::from_json(
      R"({"added_tokens": [{"id": 3, "content": "<|channel>", "special": true},
                           {"id": 4, "content": "<channel|>", "special": true},
                           {"id": 5, "content": "<pad>", "special": true}],
          "model": {"vocab": {"thought": 0, "\n": 1, "word": 2}, "merges": []}})",
      "test");
  ReplyText reply(tokenizer, {}, {"<|channel>thought", "<channel|>"});
  for (const TokenId framing : {3, 0, 1}) EXPECT_EQ(reply.push(framing), ReplyPiece{});
  EXPECT_EQ(reply.push(2), (ReplyPiece{"word", ""}));
  for (const TokenId framing : {5, 1, 4}) EXPECT_EQ(reply.push(framing), ReplyPiece{});
  EXPECT_EQ(reply.push(2), (ReplyPiece{"", "word"}));
}

TEST(ReplyText, SeeksStopStringsInTheAnswerAlone) {
  ReplyText reply(Tokenizer::bytes(), {"."}, {"<think>", "</think>"}, ThoughtState::kOpen);
  std::string shown;
  for (const char byte : std::string_view("One. Two.</think>Three. Four.")) {
    const ReplyPiece piece = reply.push(byte);
    shown += piece.thought + piece.answer;
  }
  EXPECT_EQ(shown, "One. Two.Three");
  EXPECT_TRUE(reply.stopped());
}

TEST(ReplyText, RefusesUselessStopStrings) {
  EXPECT_THROW(reply_by_bytes("", {""}), Error);
  EXPECT_THROW(reply_by_bytes("", {"\xC3"}), Error);
}

}  // namespace
}  // namespace coppice
