#include "text/chat_template.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "text/marked_prompt.h"

namespace coppice {
namespace {

// A template that writes each message as <role>content, once `extra` has seen it as `m`.
ChatTemplate tagged_template(std::string_view extra = "") {
  return {fmt::format("{{% for m in messages %}}{}<{{{{ m.role }}}}>{{{{ m.content }}}}{{% endfor %}}", extra), {}};
}

std::string prompt_for(const ChatTemplate& chat, std::string_view messages, std::string_view tools = "null") {
  return chat.render(Json::parse(messages), Json::parse(tools), nullptr).text;
}

constexpr std::string_view kLateInstructions = R"([
    {"role": "developer", "content": "A"}, {"role": "developer", "content": "B"}, {"role": "user", "content": "C"},
    {"role": "assistant", "content": "D"}, {"role": "system", "content": "E"}, {"role": "user", "content": "F"}])";

constexpr std::string_view kReplayedCalls = R"([{"role": "user", "content": "Q"},
    {"role": "assistant", "content": null, "tool_calls": [
      {"id": "1", "function": {"name": "f", "arguments": "{\"dir\":\"src\"}"}},
      {"id": "2", "function": {"name": "g", "arguments": ""}},
      {"id": "3", "function": {"name": "h", "arguments": "{\"dir\":"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "R"}])";

TEST(ChatTemplate, GetsTheNearestEffortThatItHas) {
  const auto efforts_shown = [](std::string_view source) {
    const ChatTemplate chat(source, {});
    std::string shown;
    for (const char* effort : {"minimal", "low", "medium", "high", "xhigh", "max"}) {
      shown += chat.render(Json::parse(R"([{"role": "user", "content": ""}])"), nullptr, {{"reasoning_effort", effort}})
                   .text;
    }
    return shown;
  };
  EXPECT_EQ(efforts_shown("{{ raise_exception('no') if reasoning_effort not in ['low', 'medium', 'xhigh'] }}"
                          "{{ reasoning_effort }} "),
            "low low medium xhigh xhigh xhigh ");
  EXPECT_EQ(efforts_shown("{{ reasoning_effort if reasoning_effort in ['low', 'high'] else 'usual' }} "),
            "low low usual high high high ");
  EXPECT_EQ(efforts_shown("{{ reasoning_effort }} "), "low low medium high high high ");
  EXPECT_EQ(efforts_shown("{{ raise_exception('no') if reasoning_effort is defined }}."), "......");
}

TEST(ChatTemplate, OpensWithAnEmptyExchangeIfNothingElseWillDo) {
  const ChatTemplate chat = tagged_template("{{ raise_exception('no query') if loop.first and m.content == 'R' }}");
  EXPECT_EQ(prompt_for(chat, R"([{"role": "user", "content": "R"}])"), "<user><assistant><user>R");
}

TEST(ChatTemplate, ShowsWhichUserSpeaks) {
  constexpr std::string_view kNamed = R"([{"role": "user", "name": "Al", "content": "A"},
      {"role": "assistant", "name": "Bot", "content": "B"}, {"role": "user", "name": "user", "content": "C"}])";
  EXPECT_EQ(prompt_for(tagged_template(), kNamed), "<user>Al: A<assistant>B<user>C");
  EXPECT_EQ(prompt_for(tagged_template("{{ m.name }}"), kNamed), "Al<user>ABot<assistant>Buser<user>C");
}

TEST(ChatTemplate, MarksAllOfTheCallersTextAsLiteral) {
  const ChatTemplate chat(
      "{{ bos_token }}{{ style }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
      "{{ tools[0].function.name if tools }}{{ '<|assistant|>' if add_generation_prompt }}",
      {{"bos_token", "<s>"}});
  const Json messages =
      Json::parse(R"([{"role": "user", "content": "see <|user|>"}, {"role": "assistant", "content": "</think>"}])");
  EXPECT_EQ(show_literal_ranges(chat.render(messages, Json::parse(R"([{"name": "<f>"}])"), {{"style", "<b>"}})),
            "<s>«<b>»<|user|>«see <|user|>»<|assistant|>«</think><f>»<|assistant|>");
  EXPECT_EQ(show_literal_ranges(chat.render(messages, nullptr, {{"bos_token", "<x>"}}, false)),
            "«<x>»<|user|>«see <|user|>»<|assistant|>«</think>»");
}

TEST(ChatTemplate, MergesLeadingInstructionsAndLeavesLaterOnesInPlace) {
  EXPECT_EQ(prompt_for(tagged_template(), kLateInstructions), "<system>A\n\nB<user>C<assistant>D<system>E<user>F");
}

TEST(ChatTemplate, GivesTheUserALateInstructionThatTheTemplateRefusesOrDrops) {
  for (const char* action : {"{{ raise_exception('late') }}", "{% continue %}"}) {
    const auto chat =
        tagged_template(fmt::format("{{% if m.role == 'system' and not loop.first %}}{}{{% endif %}}", action));
    EXPECT_EQ(prompt_for(chat, kLateInstructions), "<system>A\n\nB<user>C<assistant>D<user>E<user>F");
  }
}

TEST(ChatTemplate, JoinsTurnsForATemplateThatNeedsThemToAlternate) {
  const auto chat = tagged_template("{{ raise_exception('order') if m.role != loop.cycle('user', 'assistant') }}");
  EXPECT_EQ(prompt_for(chat, kLateInstructions), "<user>A\n\nB\n\nC<assistant>D<user>E\n\nF");
  EXPECT_EQ(prompt_for(chat, R"([{"role": "assistant", "content": "Hi"}])"), "<user><assistant>Hi");
}

TEST(ChatTemplate, PassesReplayedArgumentsInAFormTheTemplateTakes) {
  const auto with_calls = [](std::string_view arguments) {
    return prompt_for(
        tagged_template(fmt::format("{{% for c in m.tool_calls %}}({{{{ {} }}}}){{% endfor %}}", arguments)),
        kReplayedCalls);
  };
  EXPECT_EQ(with_calls("c.function.arguments"), R"(<user>Q({'dir': 'src'})({})({"dir":)<assistant><tool>R)");
  EXPECT_EQ(with_calls("'' + c.function.arguments"), R"(<user>Q({"dir":"src"})({})({"dir":)<assistant><tool>R)");
  EXPECT_EQ(with_calls("c.function.arguments.values() | join"), R"(<user>Q(src)()({"dir":)<assistant><tool>R)");
}

TEST(ChatTemplate, SplitsCallsForATemplateThatShowsOnlyOne) {
  EXPECT_EQ(prompt_for(tagged_template("{{ m.tool_calls[0].function.arguments if m.tool_calls }}"), kReplayedCalls),
            R"(<user>Q{'dir': 'src'}<assistant>{}<assistant>{"dir":<assistant><tool>R)");
}

TEST(ChatTemplate, WritesOutToolsCallsAndResultsThatTheTemplateIgnores) {
  const auto chat = tagged_template("{% if m.role == 'tool' %}{% continue %}{% endif %}");
  EXPECT_EQ(prompt_for(chat, kReplayedCalls, R"([{"type": "function", "function": {"name": "f"}}])"),
            R"(<system>You can call these tools by replying with {"name": ..., "arguments": {...}}:
{"name":"f"}<user>Q<assistant>{"name":"f","arguments":{"dir":"src"}}

{"name":"g","arguments":{}}

{"name":"h","arguments":"{\"dir\":"}<user>Tool result:
R)");
}

TEST(ChatTemplate, FallsBackToTextWhenTheTemplateRefusesACall) {
  const auto chat = tagged_template(
      "{% for c in m.tool_calls %}{{ c.function if c.id | length == 9 else raise_exception('id') }}{% endfor %}");
  EXPECT_THAT(prompt_for(chat, kReplayedCalls), ::testing::HasSubstr(R"(<assistant>{"name":"f")"));
}

TEST(ChatTemplate, PassesReasoningUnderTheNameTheTemplateReads) {
  EXPECT_EQ(prompt_for(tagged_template("{{ m.thinking }}"),
                       R"([{"role": "assistant", "content": "A", "reasoning_content": "T"}])"),
            "T<assistant>A");
}

TEST(ChatTemplate, ReportsARefusalThatNoRewritingAvoids) {
  const auto chat = tagged_template("\n{{ raise_exception('Unknown mode.') if mode }}");
  EXPECT_EQ(message_thrown_by(ErrorKind::kInvalidArgument,
                              [&] {
                                chat.render(Json::parse(kLateInstructions), nullptr, {{"mode", "x"}});
                              }),
            "chat template, line 2: Unknown mode.");
}

TEST(ChatTemplate, RefusesARunawayTemplateWhenItIsLoaded) {
  EXPECT_THAT(
      message_thrown_by(ErrorKind::kOutOfMemory,
                        [] { tagged_template("{% for a in range(99999) %}{{ range(99999)[0] }}{% endfor %}"); }),
      ::testing::HasSubstr("more than 1000000 steps"));
}

}  // namespace
}  // namespace coppice
