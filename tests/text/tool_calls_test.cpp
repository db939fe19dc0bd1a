#include <gmock/gmock.h>

#include <random>

#include "text/chat_messages.h"
#include "text/grammar/grammars.h"
#include "text/grammar/reply_format.h"
#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

ToolSyntax syntax_of(std::string_view chat_template) {
  return find_tool_syntax(chat_template, [](std::string_view /*piece*/) { return false; });
}

const ToolSyntax kHermes = syntax_of("<tool_call>");
const ToolSyntax kQwenXml = syntax_of("<tool_call><function=");
const ToolSyntax kGemma = syntax_of("<|tool_call>");
const ToolSyntax kLfm = syntax_of("<|tool_call_start|>");
const ToolSyntax kGranite = syntax_of("<|tool_call|>");
const ToolSyntax kMistral = syntax_of("[TOOL_CALLS][ARGS]");
const ToolSyntax kBare = syntax_of("");

const Json kTools = normalize_tools(Json::parse(R"([
    {"name": "edit", "parameters": {"properties": {"old": {"type": "string"}, "zip": {"type": "string"},
        "count": {"type": "integer"}, "dry": {"type": "boolean"}, "note": {"type": ["string", "null"]}, "extra": {}}}},
    {"name": "read", "parameters": {"properties": {"path": {"type": "string"}, "all": {"type": "boolean"}},
        "required": ["path"]}}])"));

// The thought, the text, and then each call as name(arguments).
using Parsed = std::vector<std::string>;

Parsed parsed_in_pieces(const ToolSyntax& syntax, std::string_view reply, bool cut,
                        const std::function<size_t()>& size) {
  Parsed parsed(2);
  CallSplitter splitter(
      syntax, kTools,
      {[&](std::string_view text) { parsed[0] += text; }, [&](std::string_view text) { parsed[1] += text; },
       [&](const CallPiece& piece) {
         if (!piece.id.empty()) parsed.push_back(std::string(piece.name) + "()");
         std::string& call = parsed.at(2 + piece.index);
         call.insert(call.size() - 1, piece.arguments);
       }});
  ThoughtSplitter thoughts({"<think>", "</think>"});
  const auto pass = [&](const ReplyPiece& piece) {
    if (!piece.thought.empty()) splitter.push_thought(piece.thought);
    if (!piece.answer.empty()) splitter.push_answer(piece.answer);
  };
  for (size_t count = 0; !reply.empty(); reply.remove_prefix(count))
    pass(thoughts.push(reply.substr(0, count = std::min(size(), reply.size()))));
  pass(thoughts.finish());
  splitter.finish(thoughts.in_thought(), cut);
  for (size_t i = 0; const ToolCall& call : splitter.calls()) {
    EXPECT_EQ(call.name + "(" + call.arguments + ")", parsed.at(2 + i++));
    EXPECT_EQ(std::ranges::count(splitter.calls(), call.id, &ToolCall::id), 1);
  }
  return parsed;
}

// Whole, byte by byte and in random pieces, which must all agree.
Parsed parsed(const ToolSyntax& syntax, std::string_view reply, bool cut = false) {
  Parsed whole = parsed_in_pieces(syntax, reply, cut, [&] { return reply.size(); });
  EXPECT_EQ(parsed_in_pieces(syntax, reply, cut, [] { return 1; }), whole) << reply;
  std::mt19937 random(1);
  EXPECT_EQ(parsed_in_pieces(syntax, reply, cut, [&] { return 1 + random() % 9; }), whole) << reply;
  return whole;
}

const std::string kXmlCall =
    "<tool_call>\n<function=edit>\n<parameter=old>\n\tif "
    "ok:\n\t\tgo()\n\n</parameter>\n<parameter=zip>\n00420\n</parameter>\n"
    "<parameter=count>\n7\n</parameter>\n</function>\n</tool_call>";
const std::string kXmlResult = R"x(edit({"old":"\tif ok:\n\t\tgo()\n","zip":"00420","count":7}))x";
const std::string kGemmaCall =
    R"(<|tool_call>call:sh{cmd:<|"|>echo "a}, b:"<|"|>,env:{tags:[<|"|>x<|"|>],n:2}}<tool_call|>)";
const std::string kLfmCall =
    R"x(<|tool_call_start|>[py.run(src='say(\'hi\')\nend()', dry=True, cwd=None)]<|tool_call_end|>)x";
const std::string kHermesCall = "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>";
const std::string kRead = R"(read({"path":"a"}))";

TEST(ToolCalls, XmlValuesKeepTheirBytesAndTakeTheirTypesFromTheSchema) {
  EXPECT_EQ(parsed(kQwenXml, kXmlCall), (Parsed{"", "", kXmlResult}));
  EXPECT_EQ(
      parsed(kQwenXml,
             "<tool_call>\n<function=edit>\n<parameter=dry>\nTrue\n</parameter>\n<parameter=note>\nNone\n</parameter>\n"
             "<parameter=extra>\n[1, {\"a\": "
             "2}]\n</parameter>\n<parameter=old>\na</parameter>b\n</parameter>\n</function>"),
      (Parsed{"", "", R"(edit({"dry":true,"note":null,"extra":[1,{"a":2}],"old":"a</parameter>b"}))"}));
}

TEST(ToolCalls, DelimitedStringsAreData) {
  EXPECT_EQ(parsed(kGemma, kGemmaCall),
            (Parsed{"", "", R"(sh({"cmd":"echo \"a}, b:\"","env":{"tags":["x"],"n":2}}))"}));
}

TEST(ToolCalls, PythonEscapesAreDecodedOnce) {
  EXPECT_EQ(parsed(kLfm, kLfmCall), (Parsed{"", "", R"x(py.run({"src":"say('hi')\nend()","dry":true,"cwd":null}))x"}));
  EXPECT_EQ(parsed(kLfm, R"(<|tool_call_start|>[f(a="\\n\d\x41\U0001F98A", b=(1, -2.5,)), g()]<|tool_call_end|>Done)"),
            (Parsed{"", "Done", R"(f({"a":"\\n\\d\u0041\ud83e\udd8a","b":[1,-2.5]}))", "g({})"}));
}

TEST(ToolCalls, SeveralCallsFollowASentence) {
  const Parsed expected = {"", "I will look.", kRead, kRead};
  const std::string json = R"({"name": "read", "arguments": {"path": "a"}})";
  EXPECT_EQ(parsed(kHermes, "I will look.\n\n" + kHermesCall + "\n" + kHermesCall + "\n"), expected);
  EXPECT_EQ(
      parsed(kGranite, "I will look.<|tool_call|>[" + json + R"(, {"arguments": {"path": "a"}, "name": "read"}])"),
      expected);
  EXPECT_EQ(parsed(kMistral, R"(I will look.[TOOL_CALLS]read[ARGS]{"path": "a"}[TOOL_CALLS]read[ARGS]{"path": "a"})"),
            expected);
  EXPECT_EQ(parsed(kBare, "I will look. " + json + "\n" + json), expected);
}

TEST(ToolCalls, WhatIsNotACallStaysText) {
  for (const char* text : {"Use <tool_call> tags.\n", "a < b <tool", R"(<tool_call>{"no": 1}</tool_call>)", " "}) {
    EXPECT_EQ(parsed(kHermes, text), (Parsed{"", text}));
  }
  EXPECT_EQ(parsed(kBare, R"({"name": "Ann", "age": 3})"), (Parsed{"", R"({"name": "Ann", "age": 3})"}));
}

TEST(ToolCalls, ACallThatIsCutOffIsNotPatchedAndShowsNoMarkup) {
  const std::pair<const ToolSyntax*, std::string> calls[] = {
      {&kQwenXml, kXmlCall}, {&kGemma, kGemmaCall}, {&kLfm, kLfmCall}, {&kHermes, kHermesCall}};
  for (const auto& [syntax, call] : calls) {
    const std::string whole = parsed(*syntax, call).back();
    for (size_t size = syntax->openers.front().size(); size < call.size(); ++size) {
      const Parsed half = parsed(*syntax, "So:" + call.substr(0, size), true);
      EXPECT_EQ(half[1], "So:");
      if (half.size() > 2) {
        EXPECT_THAT(whole, testing::StartsWith(half[2].substr(0, half[2].size() - 1)));
      }
    }
  }
}

TEST(ToolCalls, ACallCountsInsideAThoughtOnlyIfThatIsNeverClosed) {
  EXPECT_EQ(parsed(kQwenXml, "<think>Need the file.\n\n" + kXmlCall), (Parsed{"Need the file.", "", kXmlResult}));
  EXPECT_EQ(parsed(kHermes, "<think>Try " + kHermesCall + "</think>No."), (Parsed{"Try " + kHermesCall, "No."}));
  EXPECT_EQ(parsed(kHermes, "<think>" + kHermesCall + " or not"), (Parsed{kHermesCall + " or not", ""}));
}

TEST(ToolCalls, DamagedCallsReadTheSameHoweverTheyArrive) {
  std::mt19937 random(5);
  const std::pair<const ToolSyntax*, std::string> calls[] = {
      {&kQwenXml, kXmlCall}, {&kGemma, kGemmaCall}, {&kLfm, kLfmCall}, {&kHermes, kHermesCall}};
  for (int round = 0; round < 120; ++round) {
    const auto& [syntax, call] = calls[round % 4];
    std::string reply = call + call;
    reply.erase(random() % reply.size(), random() % 6);
    reply.insert(random() % reply.size(), call.substr(random() % call.size(), random() % 6));
    EXPECT_GE(parsed(*syntax, reply).size(), 2U);
  }
}

// Each byte is a token, and 256 ends the reply.
class ReplyGrammar : public testing::Test {
 protected:
  static std::vector<std::string> bytes() {
    std::vector<std::string> pieces(257);
    for (int byte = 0; byte < 256; ++byte) pieces[byte] = std::string(1, static_cast<char>(byte));
    return pieces;
  }

  std::shared_ptr<TokenConstraint> constraint(const ToolSyntax& syntax) {
    return grammars_.constrain(reply_format(request_, syntax, {"<think>", "</think>"}, thought_, false));
  }

  bool admits(const ToolSyntax& syntax, std::string_view reply) {
    const auto rules = constraint(syntax);
    for (const unsigned char byte : reply) {
      if (!rules->after({}).allows(byte)) return false;
      rules->accept(byte);
    }
    return rules->after({}).allows(256);
  }

  Grammars grammars_{bytes(), {256}};
  ChatRequest request_;
  ThoughtState thought_ = ThoughtState::kClosed;
};

TEST_F(ReplyGrammar, HoldsEachSyntaxToTheToolsSchema) {
  request_.tools = kTools;
  const std::pair<const ToolSyntax*, std::string> calls[] = {
      {&kHermes, kHermesCall},
      {&kQwenXml, "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>"},
      {&kGemma, R"(<|tool_call>call:read{path:<|"|>a<|"|>}<tool_call|>)"},
      {&kLfm, R"(<|tool_call_start|>[read(path="a", all=True)]<|tool_call_end|>)"},
      {&kGranite, R"(<|tool_call|>[{"name": "read", "arguments": {"path": "a"}}])"},
      {&kMistral, R"([TOOL_CALLS]read[ARGS]{"path": "a"})"},
      {&kBare, R"({"name": "read", "arguments": {"path": "a"}})"}};
  for (const auto& [syntax, call] : calls) {
    SCOPED_TRACE(call);
    for (const bool must_call : {false, true}) {
      request_.must_call = must_call;
      EXPECT_TRUE(admits(*syntax, call));
      EXPECT_EQ(admits(*syntax, "Hello"), !must_call);
      EXPECT_FALSE(admits(*syntax, std::string(call).replace(call.find("path"), 4, "pith")));
    }
    request_.forced_tool = "edit";
    EXPECT_FALSE(admits(*syntax, call));
    request_.forced_tool = "";
  }
}

TEST_F(ReplyGrammar, TakesToolsWithNoArgumentsAndWithAny) {
  request_.tools =
      normalize_tools(Json::parse(R"([{"name": "ping"}, {"name": "any", "parameters": {"type": "object"}}])"));
  request_.must_call = true;
  const std::pair<const ToolSyntax*, const char*> replies[] = {
      {&kQwenXml,
       "<tool_call>\n<function=ping>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=any>\n<parameter=a>\nb\n</parameter>\n</function>\n</tool_call>"},
      {&kGemma, R"(<|tool_call>call:ping{}<tool_call|><|tool_call>call:any{a:<|"|>b<|"|>}<tool_call|>)"},
      {&kLfm, R"(<|tool_call_start|>[ping(), any(a="b")]<|tool_call_end|>)"},
      {&kBare, "{\"name\": \"ping\", \"arguments\": {}}\n{\"name\": \"any\", \"arguments\": {\"a\": \"b\"}}"}};
  for (const auto& [syntax, reply] : replies) EXPECT_TRUE(admits(*syntax, reply)) << reply;
}

TEST_F(ReplyGrammar, ASchemaStartsWhenThinkingEndsAndForcesItsKeys) {
  request_.schema = Json::parse(R"({"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})");
  const auto rules = constraint(kHermes);
  const std::vector<TokenId> drafted = {'{', '"', 'o'};
  EXPECT_EQ(rules->after(drafted).forced, 'k');
  EXPECT_EQ(rules->after({}).forced, '{');
  EXPECT_FALSE(admits(kHermes, R"(<think>a</think>{"ok": true})"));
  thought_ = ThoughtState::kUndecided;
  EXPECT_TRUE(admits(kHermes, R"(<think>a</think>{"ok": true})"));
  EXPECT_TRUE(admits(kHermes, R"({"ok": true})"));
  thought_ = ThoughtState::kOpen;
  EXPECT_TRUE(admits(kHermes, "Well {\n</think>\n\n{\"ok\": false}"));
  EXPECT_FALSE(admits(kHermes, R"({"ok": true})"));
}

}  // namespace
}  // namespace coppice
