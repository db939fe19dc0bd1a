#include "text/harmony.h"

#include "text/byte_grammar.h"
#include "text/chat_messages.h"
#include "text/reply_text.h"
#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

const std::vector<std::string> kHarmonyControls = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>",
                                                   "<|end|>"};
const ToolSyntax kHarmonySyntax = syntax_of("<|channel|><|message|>");

// In these tests' replies, ^ @ % ~ and $ stand for those control tokens, in that order.
constexpr std::string_view kHarmonyStandIns = "^@%~$";

Json harmony_tools() {
  return normalize_tools(Json::parse(R"([{"name": "read", "parameters": {"properties": {"path": {"type": "string"}},
      "required": ["path"]}}, {"name": "read all"}])"));
}

// ASCII characters are tokens of their own, and the control tokens follow.
Tokenizer harmony_tokenizer() {
  Json json = {{"model", {{"merges", Json::array()}}}};
  for (int id = 0; id < 128; ++id) json["model"]["vocab"][std::string(1, static_cast<char>(id))] = id;
  for (int id = 128; const std::string& piece : kHarmonyControls) {
    json["added_tokens"].push_back({{"id", id++}, {"content", piece}, {"special", true}});
  }
  return Tokenizer::from_json(json.dump(), "test");
}

// The thought, the text, any call, and "over" if the reply must end.
std::vector<std::string> split_harmony(std::string_view reply, ThoughtState start = ThoughtState::kUndecided,
                                       const std::vector<std::string>& stop = {}) {
  const Json listed = harmony_tools();
  const ToolSet tools(listed);
  std::vector<std::string> parts(2);
  CallSplitter calls(kHarmonySyntax, tools,
                     {[&](std::string_view text) { parts[0] += text; },
                      [&](std::string_view text) { parts[1] += text; }, [](const CallPiece& /*piece*/) {}});
  ReplyText text(harmony_tokenizer(), stop, {"", "", true}, start, {}, call_markers(kHarmonySyntax, tools));
  const auto pass = [&](const ReplyPiece& piece) {
    if (!piece.thought.empty()) calls.push_thought(piece.thought);
    if (!piece.answer.empty()) calls.push_answer(piece.answer);
  };
  for (const char byte : reply) {
    const size_t control = kHarmonyStandIns.find(byte);
    pass(text.push(static_cast<TokenId>(control == std::string_view::npos ? byte : 128 + control)));
  }
  pass(text.finish());
  calls.finish(text.in_thought(), false);
  for (const ToolCall& call : calls.calls()) parts.push_back(call.name + call.arguments);
  if (text.is_over()) parts.emplace_back("over");
  return parts;
}

using testing::ElementsAre;

TEST(Harmony, ChannelsBecomeThoughtAndAnswer) {
  EXPECT_THAT(split_harmony("@analysis~Hm.$^assistant@final~Yes."), ElementsAre("Hm.", "Yes."));
  EXPECT_THAT(split_harmony("@analysis~A$^assistant@analysis~B$^assistant@commentary~C$^assistant@final %json~{}$"),
              ElementsAre("A\n\nB", "C\n\n{}", "over"));
  EXPECT_THAT(split_harmony("@commentary to=assistant@analysis~Hm.$^assistant@fin"), ElementsAre("Hm.", ""));
  EXPECT_THAT(split_harmony(" and so on", ThoughtState::kInAnswer), ElementsAre("", " and so on"));
}

TEST(Harmony, MarkersSpeltInOrdinaryTokensAreText) {
  const std::string quoted = "<|end|><|start|>assistant<|channel|>final to=functions.read<|message|>{}<|call|> x\n{}";
  EXPECT_THAT(split_harmony("@analysis~" + quoted + "$^assistant@final~" + quoted), ElementsAre(quoted, quoted));
}

TEST(Harmony, ACallNamesItsToolBeforeOrAfterItsChannel) {
  for (const std::string header : {"@commentary to=functions.read %json~", " to=functions.read@commentary json~",
                                   "@analysis to=functions.read code~", "@commentary to=functions.read~"}) {
    EXPECT_THAT(split_harmony("@analysis~Hm.$^assistant" + header + R"({"path": "a.b"})", ThoughtState::kUndecided,
                              {".", "\n"}),
                ElementsAre("Hm.", "", R"(read{"path":"a.b"})"));
  }
  EXPECT_THAT(split_harmony("@commentary~Wait.$^assistant@commentary to=functions.read all json~{}"),
              ElementsAre("", "Wait.", "read all{}"));
}

class HarmonyRules : public ByteGrammar {
 protected:
  HarmonyRules() : ByteGrammar(control_pieces()) {
    markers_ = {"", "", true};
    thought_ = ThoughtState::kUndecided;
  }

  static std::vector<std::string> control_pieces() {
    std::vector<std::string> pieces;
    std::ranges::transform(kHarmonyControls, std::back_inserter(pieces), grammar::harmony_grammar_piece);
    return pieces;
  }

  bool takes(std::string_view reply) {
    const auto rules = constraint(kHarmonySyntax);
    for (const char byte : reply) {
      const size_t control = kHarmonyStandIns.find(byte);
      const auto token = static_cast<TokenId>(control == std::string_view::npos ? byte : kStop + 1 + control);
      if (!allows(*rules, token)) return false;
      rules->accept(token);
    }
    return allows(*rules, kStop);
  }
};

TEST_F(HarmonyRules, AReplyWithoutToolsMustAnswer) {
  EXPECT_TRUE(takes("@analysis~About <|end|>.$^assistant@final~Yes."));
  EXPECT_TRUE(takes("@commentary to=assistant@analysis~A$^assistant@analysis~$^assistant@commentary~Yes."));
  EXPECT_FALSE(takes("@analysis~Hm."));
  EXPECT_FALSE(takes("@analysis to=python~1"));
  EXPECT_FALSE(takes("@commentary to=functions.read~{}"));
  EXPECT_FALSE(takes("<|channel|>final<|message|>Yes."));
  EXPECT_FALSE(takes("@analysis~Hm.$^user~Hi"));
}

TEST_F(HarmonyRules, ACallIsHeldToItsToolAndEndsTheReply) {
  request_.tools = harmony_tools();
  EXPECT_TRUE(
      takes(R"(@analysis~Hm.$^assistant@commentary~Wait.$^assistant@commentary to=functions.read %json~{"path":"a"})"));
  EXPECT_TRUE(takes(R"( to=functions.read all@commentary json~{})"));
  EXPECT_TRUE(takes("@final~No need."));
  EXPECT_FALSE(takes("@commentary to=functions.read~{}"));
  EXPECT_FALSE(takes("@commentary to=functions.write~{}"));
  EXPECT_FALSE(takes(R"(@commentary to=functions.read~{"path":"$"})"));
  EXPECT_FALSE(takes("@commentary to=functions.read all~{}$"));
  request_.must_call = true;
  EXPECT_FALSE(takes("@final~No need."));
  EXPECT_TRUE(takes("@analysis~Hm.$^assistant@commentary to=functions.read all~{}"));
  EXPECT_TRUE(takes("@analysis to=functions.read all~{}"));
  thought_ = ThoughtState::kClosed;
  EXPECT_FALSE(takes("@analysis to=functions.read all~{}"));
  EXPECT_FALSE(takes("@analysis~Hm.$^assistant@commentary to=functions.read all~{}"));
}

TEST_F(HarmonyRules, ASchemaHoldsTheFinalMessageAndABudgetTheThought) {
  request_.schema = Json::parse(R"({"type": "integer"})");
  EXPECT_TRUE(takes("@analysis~Hm, hm.$^assistant@final %json~12"));
  EXPECT_FALSE(takes("@final~Twelve"));
  EXPECT_FALSE(takes("@commentary~12"));
  request_.thought_budget = 13;  // Its header takes 10.
  EXPECT_TRUE(takes("@analysis~Hm,$^assistant@final~12"));
  EXPECT_FALSE(takes("@analysis~Hm, $^assistant@final~12"));
  EXPECT_FALSE(takes("@analysis~Hm,$^assistant@analysis~$^assistant@final~12"));
  thought_ = ThoughtState::kInAnswer;
  EXPECT_TRUE(takes("12"));
}

}  // namespace
}  // namespace coppice
