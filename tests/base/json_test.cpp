#include "base/json.h"

#include <nlohmann/json.hpp>
#include <random>

#include "format/support.h"

namespace coppice {
namespace {

// Its few keys are often repeated.
std::string random_json_text(std::mt19937& random, int depth) {  // NOLINT(misc-no-recursion)
  constexpr const char* kScalars[] = {"null", "true", "-7", "18446744073709551615", "1.5e3", R"("a\n\u00e9")"};
  const auto kind = random() % 3;
  if (depth == 0 || kind == 0) return kScalars[random() % std::size(kScalars)];
  std::string members;
  for (auto left = random() % 7; left > 0; --left) {
    if (kind == 1) members += fmt::format(R"("k{}":)", random() % 5);
    members += random_json_text(random, depth - 1) + (left > 1 ? "," : "");
  }
  return kind == 1 ? "{" + members + "}" : "[" + members + "]";
}

TEST(ParseJson, BuildsWhatTheLibraryDoes) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const std::string text = random_json_text(random, 4);
    ASSERT_EQ(parse_json(text, "text").dump(), Json::parse(text).dump()) << text;
  }
  EXPECT_EQ(parse_json(R"({"b": 1, "a": 2, "b": 3, "b": [4]})", "text").dump(), R"({"b":[4],"a":2})");
}

TEST(ParseJson, HalfASurrogatePairBecomesTheReplacementCharacter) {
  const std::pair<const char*, const char*> cases[] = {{R"("a\ud83d")", "a\uFFFD"},
                                                       {R"("\uDE00b")", "\uFFFDb"},
                                                       {R"("\ud83d\ude00")", "\U0001F600"},
                                                       {R"("\ud83d\ud83d\ude00\ude00")", "\uFFFD\U0001F600\uFFFD"},
                                                       {R"("\ud83d\u0041\ud83d\n")", "\uFFFDA\uFFFD\n"},
                                                       {R"("\\ud83d\\\ud83d")", "\\ud83d\\\uFFFD"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(parse_json(text, "text"), expected) << text;
  EXPECT_TRUE(parse_json(R"({"\ud83d": 1})", "text").contains("\uFFFD"));
}

TEST(ParseJson, RefusesBadSyntaxAndWhatIsPastItsLimits) {
  const auto refuses = [](const std::string& text, const char* reason) {
    return is_refused(ErrorKind::kCorrupt, reason, [&] { parse_json(text, "text"); });
  };
  for (const char* text : {"", "[1,]", "{} 1", R"("\ud83)", R"("\ud8zz")", "\"\\"}) {
    EXPECT_TRUE(refuses(text, "text: not valid JSON")) << text;
  }
  const std::string deepest = std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']');
  EXPECT_EQ(parse_json(deepest, "text").dump(), deepest);
  EXPECT_TRUE(refuses("[" + deepest + "]", "more than 128 levels"));
  std::string members = R"("0":0)";
  for (size_t key = 1; key < kMaxOrderedJsonKeys; ++key) members += fmt::format(R"(,"{}":0)", key);
  EXPECT_EQ(parse_json("{" + members + "}", "text").size(), kMaxOrderedJsonKeys);
  EXPECT_TRUE(refuses("{" + members + R"(,"more":0})", "more than 10000 keys"));
}

}  // namespace
}  // namespace coppice
