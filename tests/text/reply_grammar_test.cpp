#include <random>

#include "text/byte_grammar.h"
#include "text/chat_messages.h"
#include "text/schema/schema_check.h"

namespace coppice {
namespace {

using testing::HasSubstr;

class ReplyGrammar : public ByteGrammar {
 protected:
  void offer(const std::string& tools) { request_.tools = normalize_tools(Json::parse(tools)); }

  void offer_read_and_edit() {
    offer(R"([{"name": "edit"}, {"name": "read", "parameters": {"required": ["path"], "additionalProperties": false,
        "properties": {"path": {"type": "string"}, "all": {"type": "boolean"}}}}])");
  }

  // Whether a tool whose one argument has this schema may be given this value.
  bool takes(const std::string& schema, const std::string& value) {
    offer(R"([{"name": "f", "parameters": {"properties": {"v": )" + schema + "}}}]");
    return admits(R"(<tool_call>{"name": "f", "arguments": {"v": )" + value + "}}</tool_call>");
  }

  bool answers(const char* schema, std::string_view value) {
    request_.schema = Json::parse(schema);
    return admits(value);
  }
};

TEST_F(ReplyGrammar, HoldsEachSyntaxToTheToolsSchema) {
  offer_read_and_edit();
  const std::pair<const ToolSyntax*, std::string> calls[] = {
      {&kHermes, "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>"},
      {&kQwenXml, "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>"},
      {&kGemma, R"(<|tool_call>call:read{path:<|"|>a<|"|>}<tool_call|>)"},
      {&kLfm, R"(<|tool_call_start|>[read(path="a", all=True)]<|tool_call_end|>)"},
      {&kGranite, R"(<|tool_call|>[{"name": "read", "arguments": {"path": "a"}}])"},
      {&kMistral, R"([TOOL_CALLS]read[ARGS]{"path": "a"})"},
      {&kMistral, R"([TOOL_CALLS]read[CALL_ID]a1B2c3D4e[ARGS]{"path": "a"})"},
      {&kBare, R"({"name": "read", "arguments": {"path": "a"}})"}};
  for (const auto& [syntax, call] : calls) {
    SCOPED_TRACE(call);
    for (const bool must_call : {false, true}) {
      request_.must_call = must_call;
      EXPECT_TRUE(admits(*syntax, call));
      EXPECT_EQ(admits(*syntax, "Hello"), !must_call);
      EXPECT_EQ(admits(*syntax, fmt::format("Hello {0} and {0}", call)), !must_call);
      EXPECT_FALSE(admits(*syntax, std::string(call).replace(call.find("path"), 4, "pith")));
      EXPECT_FALSE(admits(*syntax, call.substr(0, call.size() - 1)));
    }
    request_.forced_tool = "edit";
    EXPECT_FALSE(admits(*syntax, call));
    request_.forced_tool = "";
  }
}

TEST_F(ReplyGrammar, TakesToolsWithNoArgumentsAndWithAny) {
  offer(R"([{"name": "ping"}, {"name": "any", "parameters": {"type": "object"}}])");
  request_.must_call = true;
  const std::pair<const ToolSyntax*, const char*> replies[] = {
      {&kQwenXml,
       "<tool_call>\n<function=ping>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=any>\n<parameter=a>\nb\n</parameter>\n</function>\n</tool_call>"},
      {&kGemma, R"(<|tool_call>call:ping{}<tool_call|><|tool_call>call:any{a:<|"|>b<|"|>}<tool_call|>)"},
      {&kLfm, R"(<|tool_call_start|>[ping(), any(a="b")]<|tool_call_end|>)"},
      {&kHermes, R"(<tool_call>{"name": "ping"}</tool_call><tool_call>{"name": "any"}</tool_call>)"},
      {&kBare, "{\"name\": \"ping\", \"arguments\": {}}\n{\"name\": \"any\", \"arguments\": {\"a\": \"b\"}}"}};
  for (const auto& [syntax, reply] : replies) EXPECT_TRUE(admits(*syntax, reply)) << reply;
  EXPECT_FALSE(admits(kLfm, "<|tool_call_start|>[ping(a=1)]<|tool_call_end|>"));
  request_.parallel_calls = false;
  for (const auto& [syntax, reply] : replies) EXPECT_FALSE(admits(*syntax, reply)) << reply;
}

TEST_F(ReplyGrammar, AnArgumentComesOnceAndOneThatIsMissingIsAskedForInTime) {
  offer_read_and_edit();
  EXPECT_FALSE(admits(R"(<tool_call>{"name": "read", "arguments": {"path": "a", "path": "b"}}</tool_call>)"));
  offer(R"([{"name": "f", "parameters": {"required": ["a", "b"]}}])");
  const auto rules = constraint(kQwenXml);
  ASSERT_TRUE(feed(*rules, "<tool_call>\n<function=f>\n<parameter=b>\nx\n</parameter>\n<"));
  EXPECT_FALSE(allows(*rules, '/'));
  EXPECT_TRUE(allows(*rules, 'p'));
}

TEST_F(ReplyGrammar, AVeryWideObjectIsLoosenedPastItsFirstMembers) {
  Json tool = {{"name", "f"}, {"parameters", {{"additionalProperties", false}}}};
  for (int i = 0; i < 3000; ++i) tool["parameters"]["properties"][fmt::format("member_{}", i)]["type"] = "null";
  offer(Json::array({tool}).dump());
  EXPECT_TRUE(admits(kGemma, "<|tool_call>call:f{member_2999:null,member_7:null}<tool_call|>"));
  EXPECT_FALSE(admits(kGemma, "<|tool_call>call:f{member_2999:null,member_7:1}<tool_call|>"));
}

TEST_F(ReplyGrammar, OnlyAModelWithASyntaxOfItsOwnMayAddArguments) {
  offer(R"([{"name": "f", "parameters": {"properties": {"a": {}, "b": {}}}}])");
  const std::string call = R"({"name": "f", "arguments": {"b": 1, "a": 2)";
  EXPECT_TRUE(admits(syntax_of("{{ tools }}"), call + R"(, "c": 3}})"));
  EXPECT_FALSE(admits(kBare, call + R"(, "c": 3}})"));
  EXPECT_TRUE(admits(kBare, call + "}}"));
}

TEST_F(ReplyGrammar, ReadsOpenApisDialect) {
  EXPECT_TRUE(takes(R"({"type": "string", "enum": ["a"], "nullable": true})", "null"));
  EXPECT_FALSE(takes(R"({"type": "string", "enum": ["a"], "nullable": true})", R"("b")"));
  EXPECT_TRUE(takes(R"({"type": "INTEGER", "minimum": 1, "exclusiveMinimum": true})", "2"));
  EXPECT_FALSE(takes(R"({"type": "INTEGER", "minimum": 1, "exclusiveMinimum": true})", "1"));
  EXPECT_TRUE(takes(R"({"type": "integer", "minimum": 1, "exclusiveMinimum": false})", "1.0"));
  EXPECT_TRUE(takes(R"({"items": [{"type": "string"}], "additionalItems": {"type": "null"}})", R"(["a", null])"));
  EXPECT_FALSE(takes(R"({"items": [{"type": "string"}], "additionalItems": false})", R"(["a", null])"));
  EXPECT_TRUE(takes(R"({"type": "string", "format": "date"})", R"("tomorrow")"));
}

TEST_F(ReplyGrammar, LoosensJustTheKeywordThatItCannotUse) {
  const std::string nested = std::string(10000, '(') + "a" + std::string(10000, ')');
  const std::string keywords[] = {R"("type": "text")",       R"("pattern": "[")",   R"("pattern": "^\\p{Han}*")",
                                  R"("pattern": "(?i)A")",   R"("minLength": "1")", R"("pattern": ")" + nested + '"',
                                  R"("$ref": "other.json")", R"("required": true)"};
  for (const std::string& keyword : keywords) {
    EXPECT_TRUE(takes("{" + keyword + R"(, "maxLength": 2})", R"("ab")")) << keyword.substr(0, 40);
    EXPECT_FALSE(takes("{" + keyword + R"(, "maxLength": 2})", R"("abc")")) << keyword.substr(0, 40);
  }
  offer(R"([{"name": "f", "parameters": {"properties": {"next": {"$ref": "#"}}, "required": ["next"]}}])");
  EXPECT_TRUE(admits(R"(<tool_call>{"name": "f", "arguments": {"next": null}}</tool_call>)"));
}

TEST_F(ReplyGrammar, AnAnswerHasItsMembersInOrderAndNoOthers) {
  const char* schema = R"({"properties": {"a": {}, "b": {}}})";
  EXPECT_TRUE(answers(schema, R"({"a": 1, "b": {"any": [true]}})"));
  EXPECT_TRUE(answers(schema, R"({"b": 1})"));
  for (const char* text : {R"({"b": 1, "a": 1})", R"({"c": 1})", R"({"a":1})", "{\"a\": \"\t\"}", R"({"a": "\'"})"}) {
    EXPECT_FALSE(answers(schema, text)) << text;
  }
  EXPECT_TRUE(answers(R"({"properties": {"a": {}}, "minProperties": 2})", R"({"a": 1, "c": 1})"));
}

TEST_F(ReplyGrammar, KeywordsBesideOneAnotherAllCount) {
  const char* cases[][3] = {
      {R"({"type": "integer", "multipleOf": 5, "minimum": 0})", "35", "7"},
      {R"({"format": "email", "pattern": "@corp\\.test$"})", R"("a@corp.test")", R"("a b@corp.test")"},
      {R"({"$ref": "#/$defs/N", "maximum": 5, "$defs": {"N": {"type": "integer"}}})", "5", "9"},
      {R"({"enum": [1, 2, "a"], "type": "integer", "not": {"const": 2}})", "1", "2"},
      {R"({"not": {"enum": ["a"]}})", R"("ab")", R"("a")"},
      {R"({"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})", R"({"b": 1})",
       R"({"a": 1, "b": 1})"},
      {R"({"properties": {"a": {}, "b": {}}, "if": {"properties": {"a": {"const": true}}}, "then": {"required": ["b"]}})",
       R"({"a": false})", R"({"a": true})"},
      {R"({"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}})", R"({"b": 1})", R"({"a": 1})"}};
  for (const auto& [schema, valid, invalid] : cases) {
    EXPECT_TRUE(answers(schema, valid)) << schema;
    EXPECT_FALSE(answers(schema, invalid)) << schema;
  }
}

TEST_F(ReplyGrammar, NeverLeadsIntoAStringThatCannotEnd) {
  request_.schema = Json::parse(R"({"type": "string", "pattern": "^[a-z]+@x$", "maxLength": 5})");
  const auto rules = constraint();
  ASSERT_TRUE(feed(*rules, "\"abc"));
  EXPECT_FALSE(allows(*rules, 'd'));
  EXPECT_TRUE(feed(*rules, "@x\""));
  EXPECT_TRUE(rules->is_over());
}

TEST_F(ReplyGrammar, ASchemaStartsWhenThinkingEndsAndForcesItsKeys) {
  request_.schema = Json::parse(R"({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})");
  const std::vector<TokenId> drafted = {'{', '"', 'o'};
  EXPECT_EQ(constraint()->forced(drafted).token, 'k');
  EXPECT_EQ(constraint()->forced({}).token, '{');
  EXPECT_FALSE(admits(R"(<think>a</think>{"ok": true})"));
  thought_ = ThoughtState::kUndecided;
  EXPECT_TRUE(admits(R"(<think>a</think>{"ok": true})"));
  EXPECT_TRUE(admits(R"({"ok": true})"));
  thought_ = ThoughtState::kOpen;
  EXPECT_TRUE(admits("Well {\n</think>\n\n{\"ok\": false}"));
  EXPECT_FALSE(admits(R"({"ok": true})"));
}

TEST_F(ReplyGrammar, NothingInAThoughtStartsACall) {
  offer_read_and_edit();
  for (const ThoughtState state : {ThoughtState::kOpen, ThoughtState::kUndecided, ThoughtState::kClosed}) {
    thought_ = state;
    EXPECT_TRUE(admits("\n<think>No <tool_call> here.</think>Hello"));
    EXPECT_TRUE(admits("<think>Never closed <tool_call>"));
    EXPECT_FALSE(
        admits(R"(<think><tool_call>{"name": "read", "arguments": {"path": "</think><tool_call>"}}</tool_call>)"));
  }
}

TEST_F(ReplyGrammar, AThoughtIsClosedWhenItsBudgetIsSpent) {
  request_.thought_budget = 10;
  thought_ = ThoughtState::kUndecided;
  EXPECT_TRUE(admits("<think>abc\n</think>An answer of any length"));
  EXPECT_FALSE(admits("<think>abcd\n</think>"));
  EXPECT_TRUE(admits("An answer with no thought"));
  thought_ = ThoughtState::kOpen;
  EXPECT_TRUE(admits("a</think>An answer of any length"));
  request_.thought_budget = 0;
  EXPECT_EQ(constraint()->forced({}).token, '\n');
}

TEST_F(ReplyGrammar, ASchemaGoesOnFromTheMessageThatIsContinued) {
  request_.continues_reply = true;
  request_.schema = Json::parse(R"({"type": "object", "required": ["a", "b"]})");
  request_.messages = {{{"content", "{\n  \"b\": "}}};
  EXPECT_TRUE(admits("1, \"a\": 2}"));
  EXPECT_FALSE(admits("1}"));
  request_.messages = {{{"content", "Sure: "}}};
  EXPECT_THAT(refusal_of(), HasSubstr("starts no value"));
}

TEST_F(ReplyGrammar, FollowsLongRepliesAndAmbiguousUnionsWithinItsLimits) {
  request_.schema = Json::parse(R"({"items": {"type": "string", "maxLength": 60000}, "minItems": 3000})");
  std::string text = "[\"" + std::string(30000, 'a') + '"';
  for (int i = 1; i < 3000; ++i) text += ", \"a\"";
  EXPECT_TRUE(admits(text + "]"));

  // Until its last member, each level could be either branch.
  request_.schema = Json::parse(R"({"anyOf": [{"type": "null"},
      {"properties": {"left": {"$ref": "#"}, "op": {"const": "+"}}, "required": ["left", "op"], "type": "object"},
      {"properties": {"left": {"$ref": "#"}, "op": {"const": "-"}}, "required": ["left", "op"], "type": "object"}]})");
  text = "null";
  for (int level = 0; level < 40; ++level) text = R"({"left": )" + text.append(R"(, "op": "-"})");
  EXPECT_TRUE(admits(text));
  EXPECT_NO_THROW(check_value("it", text, request_.schema));
}

TEST_F(ReplyGrammar, LeavesACalledToolsSchemaForAnotherThreadToCompile) {
  offer_read_and_edit();
  const auto rules = constraint(kLfm);
  for (const char byte : std::string_view("<|tool_call_start|>[read")) rules->accept(byte);
  EXPECT_FALSE(rules->is_ready({}));
  EXPECT_FALSE(rules->allows({}, '('));
  rules->prepare();
  EXPECT_TRUE(rules->is_ready({}));
  EXPECT_TRUE(rules->allows({}, '('));
}

class WordGrammar : public ByteGrammar {
 protected:
  WordGrammar()
      : ByteGrammar({"ab", "ab", "abcdefghij", "abcdefghijk", std::string(32, 'a'), std::string(33, 'a'), "é", "中文",
                     "\xE4\xB8", "a\"", "\", \"", "a\\n", " a b", "{\"", "name", "name\": \"", "", "@x\"", "\n"}) {}
};

// The oracle feeds a token's bytes one at a time, which uses neither the tries nor their shortcut.
TEST_F(WordGrammar, AMaskHasJustTheTokensWhoseBytesAreAllowed) {
  std::mt19937 random(2);
  for (const char* string : {"{}", R"({"maxLength": 10})", R"({"maxLength": 40})", R"({"pattern": "^[^é]*@x$"})"}) {
    request_.schema = {{"type", "object"}, {"required", {"name"}}, {"additionalProperties", Json::parse(string)}};
    request_.schema["additionalProperties"]["type"] = "string";
    const auto rules = constraint();
    for (int step = 0; step < 40 && !rules->is_over(); ++step) {
      std::vector<TokenId> allowed;
      for (TokenId token = 0; token < std::ssize(pieces_); ++token) {
        std::vector<TokenId> bytes;
        for (const unsigned char byte : pieces_[token]) bytes.push_back(byte);
        rules->prepare();
        const bool expected = !bytes.empty() && rules->allows(std::span(bytes).first(bytes.size() - 1), bytes.back());
        ASSERT_EQ(allows(*rules, token), expected) << string << " at " << step << ": " << pieces_[token];
        if (expected) allowed.insert(allowed.end(), token > kStop ? 20 : 1, token);
      }
      rules->accept(allowed[random() % allowed.size()]);
    }
  }
}

TEST_F(WordGrammar, ForcesTheLongestTokenAndSaysWhetherAnotherCouldReachFurther) {
  request_.schema = Json::parse(R"({"const": "abcdefghij"})");
  const std::vector<TokenId> quote = {'"'};
  EXPECT_EQ(pieces_.at(constraint()->forced(quote).token), "abcdefghij");
  EXPECT_TRUE(constraint()->forced(quote).is_sure);
  request_.schema = Json::parse(R"({"enum": ["abc", "abcdefghij"]})");
  EXPECT_EQ(pieces_.at(constraint()->forced(quote).token), "ab");
  EXPECT_FALSE(constraint()->forced(quote).is_sure);
}

}  // namespace
}  // namespace coppice
