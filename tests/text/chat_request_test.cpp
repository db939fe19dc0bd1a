#include "text/chat_request.h"

#include <gmock/gmock.h>

#include "text/marked_prompt.h"

namespace coppice {
namespace {

ChatRequest request_from(std::string_view text) { return parse_chat_request(Json::parse(text), "chat.json"); }

std::string body_with(std::string_view fields) {
  return fmt::format(R"({{"messages": [{{"role": "user", "content": "Hi"}}], {}}})", fields);
}

void expect_refusal(ErrorKind kind, std::string_view text, std::string_view start) {
  EXPECT_THAT(message_thrown_by(kind, [&] { request_from(text); }),
              ::testing::StartsWith(fmt::format("chat.json: {}", start)));
}

TEST(ChatRequest, ReadsAListOfMessagesInEveryForm) {
  const ChatRequest request = request_from(R"([
      {"role": "developer", "content": "A"},
      {"role": "user", "name": "Al", "content": [{"type": "text", "text": "B "}, {"type": "text", "text": "C"}]},
      {"role": "assistant", "content": null, "reasoning": "D", "refusal": null, "tool_calls": []},
      {"role": "assistant", "function_call": {"name": "f", "arguments": "[1]"}},
      {"role": "function", "name": "f", "content": "E"}])");
  EXPECT_EQ(request.messages, Json::parse(R"([
      {"role": "system", "content": "A"},
      {"role": "user", "content": "B C", "name": "Al"},
      {"role": "assistant", "content": "", "reasoning_content": "D"},
      {"role": "assistant", "content": "",
       "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": "[1]"}}]},
      {"role": "tool", "content": "E", "name": "f"}])"));
  EXPECT_TRUE(request.tools.is_null());
  EXPECT_EQ(request.template_variables, Json::object());
  EXPECT_FALSE(request.sampling.temperature || request.seed || request.max_tokens);
}

TEST(ChatRequest, ReadsEveryOption) {
  const ChatRequest request = request_from(body_with(R"("temperature": 0.5, "top_k": 40, "top_p": 0.75, "min_p": 0.125,
      "repetition_penalty": 1.25, "presence_penalty": -1, "frequency_penalty": 2, "seed": 18446744073709551615,
      "max_completion_tokens": 64.0, "stop": ["a", "b"], "tools": [{"type": "function", "name": "f"}])"));
  EXPECT_EQ(request.sampling.temperature, 0.5f);
  EXPECT_EQ(request.sampling.top_k, 40);
  EXPECT_EQ(request.sampling.top_p, 0.75f);
  EXPECT_EQ(request.sampling.min_p, 0.125f);
  EXPECT_EQ(request.sampling.repetition_penalty, 1.25f);
  EXPECT_EQ(request.sampling.presence_penalty, -1.0f);
  EXPECT_EQ(request.sampling.frequency_penalty, 2.0f);
  EXPECT_EQ(request.seed, UINT64_MAX);
  EXPECT_EQ(request.max_tokens, 64);
  EXPECT_THAT(request.stop, ::testing::ElementsAre("a", "b"));
  EXPECT_EQ(request.tools, Json::parse(R"([{"type": "function", "function": {"name": "f"}}])"));
}

TEST(ChatRequest, AcceptsDefaultsAndFieldsThatLeaveTheReplyAlone) {
  const ChatRequest request = request_from(body_with(R"("model": "m", "stream": true, "n": 1, "logit_bias": {},
      "response_format": {"type": "text"}, "audio": null, "temperature": null, "top_k": -1, "stop": "x",
      "parallel_tool_calls": false, "tools": [{"name": "f"}], "tool_choice": "none")"));
  EXPECT_FALSE(request.sampling.temperature);
  EXPECT_EQ(request.sampling.top_k, 0);
  EXPECT_THAT(request.stop, ::testing::ElementsAre("x"));
  EXPECT_TRUE(request.tools.is_null());
}

TEST(ChatRequest, EitherSwitchTurnsThinkingOff) {
  const auto variables = [](std::string_view fields) {
    return request_from(body_with(fields)).template_variables.dump();
  };
  EXPECT_EQ(variables(R"("reasoning_effort": "none")"), R"({"enable_thinking":false})");
  EXPECT_EQ(variables(R"("reasoning_effort": "low")"), R"({"enable_thinking":true,"reasoning_effort":"low"})");
  EXPECT_EQ(variables(R"("reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": false})"),
            R"({"enable_thinking":false,"reasoning_effort":"low"})");
}

TEST(ChatRequest, TakesAHugeLimitAsNone) {
  const ChatRequest request = request_from(body_with(R"("max_tokens": 1e30, "thinking_token_budget": 64)"));
  EXPECT_EQ(request.max_tokens, INT_MAX);
  EXPECT_EQ(request.thought_budget, 64);
  EXPECT_FALSE(write_chat_request(request).contains("max_completion_tokens"));
}

TEST(ChatRequest, NamesTheMessageAndFieldThatAreWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("Hi")", "expected a list of messages"},
      {R"({"role": "user", "content": "Hi"})", "expected a list of messages"},
      {R"([])", "messages: there must be at least one message"},
      {R"(["Hi"])", R"(messages[0]: expected an object but got "Hi")"},
      {R"([{"content": "Hi"}])", "messages[0].role: expected a string but got nothing"},
      {R"([{"role": "user", "content": ""}, {"role": "bot"}])", "messages[1].role: expected system, developer"},
      {R"([{"role": "user", "text": "Hi"}])", "messages[0].content: expected a string"},
      {R"([{"role": "assistant", "text": "Hi"}])", "messages[0].content: expected a string"},
      {R"([{"role": "user", "content": 7}])", "messages[0].content: expected a string"},
      {R"([{"role": "user", "content": [{"type": "text", "txt": "Hi"}]}])", "messages[0].content[0].text: expected a"},
      {R"([{"role": "user", "content": "", "tool_calls": [{}]}])", "messages[0].tool_calls: only an assistant"},
      {R"([{"role": "assistant", "tool_calls": [{"function": {}}]}])", "messages[0].tool_calls[0].function.name: "},
  };
  for (const auto& [text, start] : cases) expect_refusal(ErrorKind::kInvalidArgument, text, start);
}

TEST(ChatRequest, NamesTheOptionThatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("temperature": "hot")", R"(temperature: expected a number from 0 to 100 but got "hot")"},
      {R"("top_p": 1.5)", "top_p: "},
      {R"("top_k": 1.5)", "top_k: "},
      {R"("seed": 1e300)", "seed: "},
      {R"("max_tokens": 0)", "max_tokens: "},
      {R"("max_tokens": 1.5)", "max_tokens: "},
      {R"("max_tokens": 1, "max_completion_tokens": 2)", "max_tokens: contradicts"},
      {R"("stop": ["a", ""])", "stop[1]: "},
      {R"("tools": [{"type": "function"}])", "tools[0].function: "},
      {R"("tool_choice": "required")", "tool_choice: there are no tools"},
      {R"("tools": [{"name": "f"}], "tool_choice": {"function": {"name": "g"}})", "tool_choice.function.name: "},
      {R"("tools": [{"name": "f"}, {"name": "f"}])", "tools[1].function.name: "},
      {R"("logit_bias": {"x": 1})", "logit_bias.x: "},
      {R"("reasoning_effort": "off")", "reasoning_effort: "},
      {R"("chat_template_kwargs": {"messages": []})", "chat_template_kwargs.messages: "},
      {R"("chat_template_kwargs": {"enable_thinking": "false"})", "chat_template_kwargs.enable_thinking: "},
  };
  for (const auto& [fields, start] : cases) expect_refusal(ErrorKind::kInvalidArgument, body_with(fields), start);
}

TEST(ChatRequest, RefusesByNameWhatIsNotImplemented) {
  expect_refusal(ErrorKind::kUnsupported, R"([{"role": "user", "content": [{"type": "image_url"}]}])",
                 "messages[0].content[0]: a picture that is not sent as Base64 data is not supported");
  expect_refusal(ErrorKind::kUnsupported, R"([{"role": "user", "content": "", "images": ["http://a.invalid/b.png"]}])",
                 "messages[0].images[0]: ");
  expect_refusal(ErrorKind::kUnsupported, R"([{"role": "user", "content": [{"type": "input_audio"}]}])",
                 "messages[0].content[0]: content of type 'input_audio' is not supported");
  const std::pair<const char*, const char*> cases[] = {
      {R"("best_of": 2)", "best_of: a value other than 1 is not supported"},
      {R"("json_schema": {"items": {"$dynamicRef": "#a"}})", "json_schema: #/items/$dynamicRef: "},
      {R"("temprature": 1)", "temprature: "},
      {R"("tools": [{"type": "web_search"}])", "tools[0]: a tool of type 'web_search'"},
      {R"("tools": [{"name": "f", "strict": true, "parameters": {"$recursiveRef": "#"}}])",
       "tools[0].function.parameters: #/$recursiveRef: "},
  };
  for (const auto& [fields, start] : cases) expect_refusal(ErrorKind::kUnsupported, body_with(fields), start);
}

TEST(ChatRequest, IsWrittenAsItWasRead) {
  const Json body = Json::parse(body_with(R"("temperature": 0.5, "max_completion_tokens": 9, "seed": 3, "stop": ["x"],
      "logit_bias": {"7": -100}, "reasoning_effort": "low", "tools": [{"type": "function", "function": {"name": "f"}}],
      "parallel_tool_calls": false, "tool_choice": {"type": "function", "function": {"name": "f"}})"));
  EXPECT_EQ(nlohmann::json(write_chat_request(parse_chat_request(body, ""))), nlohmann::json(body));
}

TEST(ChatRequest, RefusesDeepNesting) {
  const std::string deep = std::string(500, '[') + std::string(500, ']');
  expect_refusal(ErrorKind::kInvalidArgument, deep, "messages: nested more than 128 levels deep");
  expect_refusal(ErrorKind::kInvalidArgument, body_with("\"metadata\": " + deep), "the request: nested more than 128");
}

}  // namespace
}  // namespace coppice
