#include <gmock/gmock.h>

#include <random>

#include "text/byte_grammar.h"
#include "text/chat_messages.h"
#include "text/marked_prompt.h"
#include "text/tools/call_history.h"
#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

const Json kTools = normalize_tools(Json::parse(R"([
    {"name": "edit", "parameters": {"properties": {"old": {"type": "string"}, "zip": {"type": "string"},
        "count": {"type": "integer"}, "dry": {"type": "boolean"}, "note": {"type": ["string", "null"]}, "extra": {}}}},
    {"name": "read", "parameters": {"properties": {"path": {"type": "string"}, "all": {"type": "boolean"}},
        "required": ["path"]}},
    {"name": "put", "parameters": {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}},
        "oneOf": [{"properties": {"kind": {"const": "text"}, "v": {"type": "string"}}},
                  {"properties": {"kind": {"const": "count"}, "v": {"type": "integer"}}}]}}])"));
const ToolSet kToolSet(kTools);

// The thought, the text, and then each call as name(arguments).
using Parsed = std::vector<std::string>;

Parsed parsed_in_pieces(const ToolSyntax& syntax, std::string_view reply, bool cut,
                        const std::function<size_t()>& size) {
  Parsed parsed(2);
  CallSplitter splitter(
      syntax, kToolSet,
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
    if (cut) {
      EXPECT_EQ(call.complete, Json::accept(call.arguments)) << call.arguments;
    }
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

TEST(ToolCalls, XmlTypesComeThroughReferencesAndFromTheOtherArguments) {
  const auto put = [](const std::vector<std::pair<const char*, const char*>>& arguments) {
    std::string call = "<tool_call><function=put>";
    for (const auto& [key, value] : arguments) call += fmt::format("<parameter={}>\n{}\n</parameter>", key, value);
    return parsed(kQwenXml, call + "</function></tool_call>").back();
  };
  EXPECT_EQ(put({{"b", "12"}, {"other", "[a, b]"}}), R"(put({"b":"12","other":"[a, b]"}))");
  EXPECT_EQ(put({{"v", "7"}, {"kind", "text"}}), R"(put({"v":"7","kind":"text"}))");
  EXPECT_EQ(put({{"v", "7"}, {"kind", "count"}}), R"(put({"v":7,"kind":"count"}))");
}

TEST(ToolCalls, BareKeysMayHoldColonsAndUnescapedStringsQuotes) {
  EXPECT_EQ(parsed(kGemma, "<|tool_call>call:f{https://a.test:8:1,at:12:30:{a, b:true}}<tool_call|>").back(),
            R"(f({"https://a.test:8":1,"at:12:30":{"a, b":true}}))");
  EXPECT_EQ(parsed(kLfm, "<|tool_call_start|>[f(a='it's', b='say('x', 'y')\n', c='')]<|tool_call_end|>").back(),
            R"x(f({"a":"it's","b":"say('x', 'y')\n","c":""}))x");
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
  EXPECT_EQ(
      parsed(kMistral,
             R"(I will look.[TOOL_CALLS]read[ARGS]{"path": "a"}[TOOL_CALLS]read[CALL_ID]a1B2c3D4e[ARGS]{"path": "a"})"),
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

TEST(ToolCalls, ATemplateThatDropsJsonCallsGetsEachBetweenItsMarkers) {
  const Json messages = Json::parse(R"([{"role": "assistant", "content": "So:", "tool_calls": [
      {"function": {"name": "read", "arguments": {"path": "a"}}}, {"function": {"name": "put", "arguments": {}}}]}])");
  const PromptText prompt = render_with_calls(messages, kHermes, [](const Json& given) {
    PromptText text;
    text.text = given[0]["content"].get<std::string>();
    text.literal_ranges.emplace_back(0, text.text.size());
    return text;
  });
  EXPECT_EQ(show_literal_ranges(prompt),
            "«So:\n»<tool_call>«\n{\"name\": \"read\", \"arguments\": {\"path\": \"a\"}}\n»</tool_call>«\n»"
            "<tool_call>«\n{\"name\": \"put\", \"arguments\": {}}\n»</tool_call>");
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

}  // namespace
}  // namespace coppice
