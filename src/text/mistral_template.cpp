#include "text/mistral_template.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

// A template shows its tool syntax by the markers that it has, so each version gets only its own.
namespace coppice {
namespace {

// What differs between versions.
struct MistralFormat {
  std::string_view version;
  const char* tools_turn;  // The user's turn that the tools come before.
  bool sorts_results;      // Into the order of their calls.
  const char* calls;       // These two are the bodies of macros.
  const char* result;
};

constexpr const char* kMistralResultWithId = R"(
  {{- '[TOOL_RESULTS]' + result.tool_call_id | default('') + '[TOOL_CONTENT]' + result.content + '[/TOOL_RESULTS]' }})";
constexpr const char* kMistralBareResult = R"(
  {{- '[TOOL_RESULTS]' + result.content + '[/TOOL_RESULTS]' }})";

constexpr std::array kMistralFormats = {
    MistralFormat{"v7", "last", false, R"(
  {{- '[TOOL_CALLS][' }}
  {%- for call in calls %}
    {{- '{"name": ' + call.function.name | tojson + ', "arguments": ' + call.function.arguments | tojson }}
    {{- (', "id": ' + call.id | tojson if call.id else '') + ('}]' if loop.last else '}, ') }}
  {%- endfor %})",
                  kMistralResultWithId},
    MistralFormat{"v11", "last", true, R"(
  {%- for call in calls %}
    {{- '[TOOL_CALLS]' + call.function.name + ('[CALL_ID]' + call.id if call.id else '') }}
    {{- '[ARGS]' + call.function.arguments | tojson }}
  {%- endfor %})",
                  kMistralResultWithId},
    MistralFormat{"v13", "first", true, R"(
  {%- for call in calls %}
    {{- '[TOOL_CALLS]' + call.function.name + '[ARGS]' + call.function.arguments | tojson }}
  {%- endfor %})",
                  kMistralBareResult},
};

constexpr const char* kMistralThought = R"(
  {%- if message.reasoning_content %}{{ '[THINK]' + message.reasoning_content + '[/THINK]' }}{% endif %})";

constexpr const char* kMistralConversation = R"(
{%- macro write_tools() %}
  {{- '[AVAILABLE_TOOLS][' }}
  {%- for tool in tools %}
    {%- set given = tool.function %}
    {%- set function = dict(name=given.name, description=given.description or '', parameters=given.parameters or {}) %}
    {{- dict(type='function', function=function) | tojson + ('' if loop.last else ', ') }}
  {%- endfor %}
  {{- '][/AVAILABLE_TOOLS]' }}
{%- endmacro %}
{%- set state = namespace(first=none, last=none, calls=[], results=[]) %}
{%- for message in messages %}
  {%- if message.role == 'user' %}
    {%- set state.first = loop.index if state.first is none else state.first %}
    {%- set state.last = loop.index %}
  {%- endif %}
{%- endfor %}
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role in ('user', 'assistant') and not loop.first and loop.previtem.role == message.role %}
    {{- raise_exception('Two turns in a row cannot have the same role') }}
  {%- elif message.role == 'system' %}
    {{- '[SYSTEM_PROMPT]' + message.content + '[/SYSTEM_PROMPT]' }}
  {%- elif message.role == 'user' %}
    {{- write_tools() if tools and loop.index == state[tools_turn] else '' }}
    {{- '[INST]' + message.content + '[/INST]' }}
  {%- elif message.role == 'assistant' %}
    {%- set state.calls = message.tool_calls or [] %}
    {{- write_thought(message) + (message.content or '').rstrip(' ') }}
    {{- (write_calls(state.calls) if state.calls else '') + eos_token }}
  {%- else %}
    {%- set state.results = state.results + [message] %}
    {%- if loop.last or loop.nextitem.role != 'tool' %}
      {%- set ids = state.calls | selectattr('id') | map(attribute='id') | unique | list if sorts_results else [] %}
      {%- for id in ids + [none] %}
        {%- for result in state.results if (result.tool_call_id == id if id else result.tool_call_id not in ids) %}
          {{- write_result(result) }}
        {%- endfor %}
      {%- endfor %}
      {%- set state.results = [] %}
    {%- endif %}
  {%- endif %}
{%- endfor %})";

std::string jinja_macro(const std::string& signature, const char* body) {
  return "\n{%- macro " + signature + " %}" + body + "\n{%- endmacro %}";
}

}  // namespace

std::string mistral_template(std::string_view version, bool thinks) {
  const auto* format = std::ranges::find(kMistralFormats, version, &MistralFormat::version);
  if (format == kMistralFormats.end()) return {};
  return fmt::format("{{%- set tools_turn = '{}' %}}\n{{%- set sorts_results = {} %}}", format->tools_turn,
                     format->sorts_results) +
         jinja_macro("write_calls(calls)", format->calls) + jinja_macro("write_result(result)", format->result) +
         jinja_macro("write_thought(message)", thinks ? kMistralThought : "") + kMistralConversation;
}

}  // namespace coppice
