#include "decode/drafters/translation.h"

#include <gmock/gmock.h>

namespace coppice {
namespace {

using testing::ElementsAre;

Lexicon lexicon(std::initializer_list<std::string_view> pieces) {
  std::vector<Lexicon::Entry> entries;
  for (const std::string_view piece : pieces) entries.push_back({piece, piece.starts_with("<|")});
  return Lexicon(entries);
}

class Translating : public testing::Test {
 protected:
  // The drafter's pieces for those of the target's, and last what is pending.
  std::vector<std::string> spelling(std::initializer_list<std::string_view> pieces) const {
    std::string pending;
    std::vector<TokenId> settled;
    const Lexicon& target = translation_.target();
    for (const std::string_view piece : pieces) {
      translation_.advance(piece.starts_with("<|") ? target.special(piece) : target.longest_start_of(piece), pending,
                           settled);
    }
    std::vector<std::string> spelled(settled.size());
    std::ranges::transform(settled, spelled.begin(), [&](TokenId token) { return translation_.own()[token].piece; });
    spelled.push_back(pending);
    return spelled;
  }

  // An encoder whose tokens do not spell the text leaves it to the longest pieces.
  Translation translation_{
      lexicon({"<|end|>", "<|start_of_turn|>", "<|other|>", "a", "b", ".", ".\n", " ", "\xC3", "\xA9", "ab", "?"}),
      lexicon({"<|im_end|>", "<|im_start|>", "a", "b", "ba", ".", "\n", "\n ", " ", "\xC3", "\xA9", "\xC3\xA9"}),
      [](std::string_view /*text*/) { return std::vector<TokenId>{}; }, std::array{0}};
};

TEST(Lexicon, FindsTheLongestPlainPieceThatStartsAText) {
  const Lexicon words = lexicon({"a", "ab", "abd", "abc", "<|a|>", "b", ""});
  for (const auto& [text, token] :
       {std::pair{"abcd", 3}, {"abe", 1}, {"aa", 0}, {"b", 5}, {"c", -1}, {"<|a|>", -1}, {"", -1}})
    EXPECT_EQ(words.longest_start_of(text), token) << text;
}

TEST_F(Translating, TokensMayPartAnywhereEvenInsideACharacter) {
  EXPECT_THAT(spelling({"ab", "a", "."}), ElementsAre("a", "ba", "."));
  EXPECT_THAT(spelling({"\xC3", "\xA9", "a"}), ElementsAre("\xC3\xA9", "a"));
  EXPECT_THAT(spelling({".\n", " ", " "}), ElementsAre(".", "\n  "));
  EXPECT_THAT(spelling({"a", "?", "b"}), ElementsAre("a", "b"));
}

TEST_F(Translating, MarkersBecomeTheDraftersOwn) {
  EXPECT_THAT(spelling({"<|start_of_turn|>", "a", "<|other|>", "b", "<|end|>"}),
              ElementsAre("<|im_start|>", "a", "\n", "b", "<|im_end|>", ""));
}

TEST_F(Translating, ItLooksAheadOnlyWhereTheTargetHasLongerTokens) {
  EXPECT_NEAR(translation_.chance_to_go_on("."), 0.5, 0.01);
  EXPECT_EQ(translation_.chance_to_go_on("b"), 0);
}

}  // namespace
}  // namespace coppice
