#include <random>
#include <set>

#include "text/byte_grammar.h"

namespace coppice {
namespace {

using GbnfReply = ByteGrammar;

TEST_F(GbnfReply, ReadsEveryPartOfTheNotation) {
  request_.grammar =
      "\xEF\xBB\xBF# A list.\r\nroot ::= item (\",\" item){1,2} end? # Two or three.\r\n"
      "item ::=\r\n  [a-cé\\]-]+ |\r\n  \"\\x41\\u00e9\\n\\\"\" | [^\\x00-\\U0001F000] . |\r\n"
      "end ::= (\"!\" | \"?\"){2}";
  for (const char* text : {"a,bc", "é]-,,Aé\n\"", "🦊x,a?!", ","}) EXPECT_TRUE(admits(text)) << text;
  for (const char* text : {"a", "a,b,c,a", "d,a", "a,b!", "🦊,"}) EXPECT_FALSE(admits(text)) << text;
}

TEST_F(GbnfReply, AMistakeIsNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {"root ::= a", "no rule named a"},
      {"a ::= \"x\"", "no rule named root"},
      {"root ::= \"x\"\nroot ::= \"y\"", "line 2: root is defined twice"},
      {"root ::= (\"x\"", "expected )"},
      {"root ::= \"x", "never closed"},
      {"root ::= [b-a]", "backwards"},
      {"root ::= \"x\"{3,2}", "expected a count"},
      {"root ::= [\\d]", "\\d starts no valid escape"},
      {"root = \"x\"", "expected a rule"},
      {"root ::= " + std::string(10000, '('), "64 levels"},
      {"root ::= \"x\"" + std::string(10000, '?'), "64 levels"}};
  for (const auto& [source, problem] : cases) {
    request_.grammar = source;
    EXPECT_THAT(refusal_of(), testing::HasSubstr(problem));
  }
}

TEST_F(GbnfReply, FollowsAnAmbiguousOrDeepTextAndRefusesWhatHasNoBound) {
  request_.grammar = "root ::= e \".\"\ne ::= e [-+] e | [0-9] | \"(\" e \")\"";
  std::string text = std::string(2000, '(') + "1" + std::string(2000, ')');
  for (int i = 0; i < 2000; ++i) text += "+2";
  EXPECT_TRUE(admits(text + "."));

  request_.grammar = "root ::= r0\nr5000 ::= \"x\"\n";
  for (int i = 0; i < 5000; ++i) request_.grammar += fmt::format("r{} ::= r{} \"x\"\n", i, i + 1);
  EXPECT_THAT(refusal_of(), testing::HasSubstr("too deep"));
}

// The oracle lists each rule's short texts until there are no more to find.
TEST_F(GbnfReply, RandomGrammarsWithAnyRecursionHaveTheRightTexts) {
  constexpr size_t kLongest = 4;
  const std::string symbols[] = {"root", "x", "y", "\"a\"", "\"b\""};
  std::mt19937 random(7);
  for (int round = 0; round < 150; ++round) {
    std::vector<std::pair<size_t, std::vector<std::pair<size_t, bool>>>> productions;  // A symbol may be optional.
    request_.grammar.clear();
    for (size_t rule = 0; rule < 3; ++rule) {
      request_.grammar += "\n" + symbols[rule] + " ::=";
      for (int option = 0; option < 3; ++option) {
        auto& parts = productions.emplace_back(rule, random() % 4).second;
        request_.grammar += option > 0 ? " |" : "";
        for (auto& [symbol, is_optional] : parts) {
          symbol = random() % 5;
          is_optional = random() % 8 == 0;
          request_.grammar += " " + symbols[symbol] + (is_optional ? "?" : "");
        }
      }
    }
    std::set<std::string> texts[] = {{}, {}, {}, {"a"}, {"b"}};
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const auto& [rule, parts] : productions) {
        std::set<std::string> starts = {""};
        for (const auto& [symbol, is_optional] : parts) {
          std::set<std::string> longer = is_optional ? starts : std::set<std::string>();
          for (const std::string& start : starts) {
            for (const std::string& text : texts[symbol]) {
              if (start.size() + text.size() <= kLongest) longer.insert(start + text);
            }
          }
          starts = longer;
        }
        for (const std::string& text : starts) has_grown = texts[rule].insert(text).second || has_grown;
      }
    }
    for (uint32_t bits = 1; bits < 2U << kLongest; ++bits) {
      std::string text;
      for (uint32_t rest = bits; rest > 1; rest /= 2) text += "ab"[rest % 2];
      ASSERT_EQ(admits(text), texts[0].contains(text)) << request_.grammar << "\non " << text;
    }
  }
}

}  // namespace
}  // namespace coppice
