#include "text/tokenizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace coppice {
namespace {

using TokenList = std::vector<TokenId>;

// `parts` come last, so they replace the defaults.
Tokenizer small_tokenizer(const std::string& parts = R"("version": "1.0")") {
  return Tokenizer::from_json(R"({
    "added_tokens": [{"id": 5, "content": "<a>", "special": true},
                     {"id": 9, "content": "<b>", "normalized": true},
                     {"id": 11, "content": "\n\n"}],
    "normalizer": {"type": "Sequence", "normalizers": [
        {"type": "NFC"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "decoder": {"type": "Metaspace", "replacement": "▁"},
    "model": {"type": "BPE", "merges": ["< a", "<a >", "▁ a"],
              "vocab": {"<": 0, ">": 1, "a": 2, "b": 3, "<a": 4, "<a>": 5, "▁": 6, "▁a": 7, "é": 8}},)" +
                                  parts + "}",
                              "tokenizer.json");
}

void expect_tokenizer_error(const std::string& parts, ErrorKind kind, const std::string& cause) {
  try {
    small_tokenizer(parts);
    ADD_FAILURE() << "accepted " << parts;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_THAT(error.what(), testing::AllOf(testing::HasSubstr("tokenizer.json"), testing::HasSubstr(cause)));
  }
}

TEST(Tokenizer, DescribesItsTokens) {
  const Tokenizer tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.size(), 12);
  EXPECT_EQ(tokenizer.piece(7), " a");
  for (const TokenId missing : {-1, 10, 12}) {
    EXPECT_EQ(tokenizer.piece(missing), "");
    EXPECT_FALSE(tokenizer.is_special(missing));
  }
  EXPECT_TRUE(tokenizer.is_special(5));
  EXPECT_FALSE(tokenizer.is_special(9));
  EXPECT_EQ(tokenizer.find("<b>"), 9);
  EXPECT_EQ(tokenizer.find(" a"), 7);
  EXPECT_EQ(tokenizer.find(""), std::nullopt);
  EXPECT_TRUE(tokenizer.same_vocabulary(small_tokenizer(R"("normalizer": null)")));
  EXPECT_FALSE(tokenizer.same_vocabulary(Tokenizer::bytes()));
}

TEST(Tokenizer, BytesAreTheirOwnIds) {
  EXPECT_EQ(Tokenizer::bytes().encode("a é", true), (TokenList{0x61, 0x20, 0xC3, 0xA9}));
}

TEST(Tokenizer, MarkersInLiteralTextStayText) {
  const Tokenizer tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.encode("<a><a><b><b>", false), (TokenList{5, 5, 9, 9}));
  EXPECT_EQ(tokenizer.encode(PromptText{"<a><a><b><b>", {{3, 9}}}), (TokenList{5, 4, 1, 0, 3, 1, 9}));
  // Users' text cannot complete a marker either.
  EXPECT_EQ(tokenizer.encode(PromptText{"<a>", {{2, 3}}}), (TokenList{4, 1}));
}

TEST(Tokenizer, LiteralRangesFollowTheTextThroughNormalizing) {
  EXPECT_EQ(small_tokenizer().encode(PromptText{"  <b>e\u0301<b><b>", {{5, 11}}}), (TokenList{6, 6, 9, 8, 0, 3, 1, 9}));
}

TEST(Tokenizer, LiteralRangesChangeNothingElse) {
  const Tokenizer tokenizer = small_tokenizer();
  const std::string text = "<a> a\n\ne\u0301 a<b>";
  for (size_t begin = 3; begin <= text.size() - 3; ++begin) {
    EXPECT_EQ(tokenizer.encode(PromptText{text, {{begin, text.size() - 3}}}), (TokenList{5, 7, 11, 8, 7, 9}));
  }
}

TEST(Tokenizer, RefusesBadText) {
  const Tokenizer tokenizer = Tokenizer::bytes();
  EXPECT_THAT([&] { tokenizer.encode("caf\xE9", false); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("0xE9 at offset 3")));
  EXPECT_THROW(tokenizer.encode(PromptText{"ab", {{1, 3}}}), Error);
}

TEST(Tokenizer, NamesWhatItDoesNotSupport) {
  const ErrorKind kind = ErrorKind::kUnsupported;
  expect_tokenizer_error(R"("normalizer": {"type": "NFKC"})", kind, "NFKC");
  expect_tokenizer_error(R"("pre_tokenizer": {"type": "Whitespace"})", kind, "Whitespace");
  expect_tokenizer_error(R"("post_processor": {"type": "RobertaProcessing"})", kind, "RobertaProcessing");
  expect_tokenizer_error(R"("decoder": {"type": "CTC"})", kind, "CTC");
  expect_tokenizer_error(R"("model": {"type": "Unigram"})", kind, "Unigram");
  expect_tokenizer_error(R"("model": {"dropout": 0.1})", kind, "dropout");
  expect_tokenizer_error(R"("model": {"end_of_word_suffix": "</w>"})", kind, "end_of_word_suffix");
  expect_tokenizer_error(R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(x"}, "behavior": "Isolated"})",
                         kind, "(x");
}

TEST(Tokenizer, NamesWhatIsMalformed) {
  const ErrorKind kind = ErrorKind::kCorrupt;
  expect_tokenizer_error(R"("model": )", kind, "JSON");
  expect_tokenizer_error(R"("model": {"vocab": []})", kind, "vocab");
  expect_tokenizer_error(R"("model": {"vocab": {"x": 4000000000}})", kind, "\"x\"");
  expect_tokenizer_error(R"("model": {"vocab": {"x": 0, "y": 0}})", kind, "id 0");
  expect_tokenizer_error(R"("model": {"vocab": {"x": 0}, "merges": ["x x"]})", kind, "\"xx\"");
  expect_tokenizer_error(R"("added_tokens": [{"id": 20, "content": 7}])", kind, "content");
}

TEST(Tokenizer, StoredTablesLoadWholeOrNotAtAll) {
  const std::string tables = small_tokenizer().serialize();
  EXPECT_EQ(Tokenizer::deserialize(tables, "model").serialize(), tables);
  EXPECT_THROW(Tokenizer::deserialize(tables + "x", "model"), Error);
  for (size_t size = 0; size < tables.size(); size += 7) {
    EXPECT_THROW(Tokenizer::deserialize(tables.substr(0, size), "model"), Error);
  }
}

TEST(Tokenizer, DamagedTablesNeverGiveAnIdOutOfRange) {
  const std::string tables = small_tokenizer().serialize();
  for (size_t at = 0; at < tables.size(); ++at) {
    std::string damaged = tables;
    damaged[at] ^= 0x41;
    try {
      const Tokenizer tokenizer = Tokenizer::deserialize(damaged, "model");
      for (const TokenId id : tokenizer.encode("<a> a<b>é<a?\n\n", true)) ASSERT_TRUE(id >= 0 && id < tokenizer.size());
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("model: "));
    }
  }
}

}  // namespace
}  // namespace coppice
