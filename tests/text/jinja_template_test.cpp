// Origins, limits and errors. tests/python/test_templates.py compares the language itself with Jinja2.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/template.h"
#include "text/marked_prompt.h"

namespace coppice::jinja {
namespace {

using ::testing::HasSubstr;

constexpr Limits kSmallLimits{.steps = 200'000, .memory_bytes = 1 << 20, .output_bytes = 1 << 16};

std::string render_marked(std::string_view source, const Json& x = "") {
  Context context;
  context.markup = {{"bos_token", "<s>"}};
  context.data = {{"x", &x}, {"messages", &x}};
  context.limits = kSmallLimits;
  return show_literal_ranges(Template(source).render(context));
}

std::string render_error(ErrorKind kind, std::string_view source, const Json& x = "") {
  return message_thrown_by(kind, [&] { render_marked(source, x); });
}

std::string times(std::string_view part, int count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

TEST(JinjaOrigins, FollowEveryStringOperation) {
  const std::pair<const char*, const char*> cases[] = {
      {"bos_token + x ~ '!'", "<s>«a é»!"},
      {"x ~ x", "«a éa é»"},
      {"('<' + x + '>')[2:]", "« é»>"},
      {"('<' + x)[::-1]", "«é a»<"},
      {"x[2]", "«é»"},
      {"('<' + x) * 2", "<«a é»<«a é»"},
      {"('<b ' + x) | upper", "<B «A É»"},
      {"(' <' + x + ' ') | trim", "<«a é»"},
      {"x.split() | join('|')", "«a»|«é»"},
      {"x.join(['<', '>'])", "<«a é»>"},
      {"x.replace(' ', '<t>')", "«a»<t>«é»"},
      {"'<t>'.replace('t', x)", "<«a é»>"},
      {"x.partition(' ') | join('|')", "«a»|« »|«é»"},
      {"'<%s>' % x", "<«a é»>"},
      {"'<{}>'.format(x)", "<«a é»>"},
      {"(x + '{}').format('<')", "«a é»<"},
      {"[x]", "['«a é»']"},
      {"{x: 'v'} | tojson(ensure_ascii=true)", "{\"«a \\u00e9»\": \"v\"}"},
      {"('<' + x) | e", "&lt;«a é»"},
      {"('<\\n' + x) | indent(1)", "<\n «a é»"},
      {"strftime_now(x)", "«a é»"},
  };
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(render_marked(fmt::format("{{{{ {} }}}}", expression), "a é"), expected) << expression;
  }
}

TEST(JinjaOrigins, FollowMacrosCapturesAndKeys) {
  EXPECT_EQ(render_marked("{% macro m(v) %}<{{ v }}>{% endmacro %}{% set c %}[{{ m(x) }}]{% endset %}{{ c }}", "a"),
            "[<«a»>]");
  EXPECT_EQ(render_marked("{% for k, v in x.items() %}{{ k }}={{ v }}{% endfor %}", {{"<k>", "<v>"}}), "«<k>»=«<v>»");
}

TEST(JinjaOrigins, OnlyStandardRolesCanSpellMarkers) {
  const Json messages = Json::parse(R"([{"role": "user"}, {"role": "end"}])");
  EXPECT_EQ(render_marked("{% for m in messages %}<|{{ m.role }}|>{% endfor %}", messages), "<|user|><|«end»|>");
  EXPECT_EQ(render_marked("{{ x[0].role }}", messages), "«user»");
}

TEST(JinjaStrings, BytesThatAreNotUtf8PassThrough) {
  EXPECT_EQ(render_marked("{{ x | trim | upper }}{{ x | length }}{{ x | tojson }}", " a\xF0\x9F"),
            "«A\xF0\x9F»4\"« a\xF0\x9F»\"");
}

TEST(JinjaLimits, StopRunawayTemplates) {
  const auto repeated = [](std::string_view start, std::string_view step) {
    return fmt::format("{{% set n = namespace(v={}) %}}{{% for i in range(999) %}}{{% set n.v = {} %}}{{% endfor %}}",
                       start, step);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "200000 steps"},
      {"{{ ('a' * 20000 + 'b') in ('a' * 40000) }}", "200000 steps"},
      {"{% set n = namespace(a=1, b=1) %}{% for i in range(60) %}{% set n.a = [n.a, n.a] %}{% set n.b = [n.b, n.b] %}"
       "{% endfor %}{{ n.a == n.b }}",
       "200000 steps"},
      {repeated("'ab'", "n.v + n.v"), "1048576 bytes of memory"},
      {repeated("[1]", "n.v + n.v"), "1048576 bytes of memory"},
      {"{{ 'abcdefghijklmnop' * 9000000000000000000 }}", "1048576 bytes of memory"},
      {repeated("1", "[n.v]"), "nested more than 160"},
      {repeated("1", "{'k': n.v}.get"), "nested more than 160"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested more than 700"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "nested more than 700"},
      {"{% for i in range(9999) %}0123456789{% endfor %}", "longer than 65536 bytes"},
  };
  for (const auto& [source, message] : cases) {
    EXPECT_THAT(render_error(ErrorKind::kOutOfMemory, source), HasSubstr(message)) << source;
  }
}

TEST(JinjaLimits, CountOnlyMemoryStillInUse) {
  EXPECT_EQ(render_marked("{% for i in range(30) %}{% set copy = x + '.' %}{% endfor %}ok", std::string(100'000, 'q')),
            "ok");
}

TEST(JinjaLimits, BoundTheParser) {
  for (const char* opener : {"(", "[", "{1:", "not ", "-", "f(", "1 if 1 else "}) {
    EXPECT_THAT(render_error(ErrorKind::kCorrupt,
                             "{{ " + times(opener, 999) + "1" + times("}", *opener == '{' ? 999 : 0) + " }}"),
                HasSubstr("nested more than 100"));
  }
  EXPECT_THAT(render_error(ErrorKind::kCorrupt, times("{% if 1 %}", 999)), HasSubstr("nested more than 100"));
  EXPECT_THAT(render_error(ErrorKind::kCorrupt, "{% set " + times("(", 999) + "%}"), HasSubstr("nested more than 100"));
  for (const char* link : {" + 1", ".a", "|e", " or 1", "()"}) {
    EXPECT_THAT(render_error(ErrorKind::kCorrupt, "{{ x" + times(link, 999) + " }}"), HasSubstr("more than 256"));
  }
  EXPECT_THAT(render_error(ErrorKind::kCorrupt, std::string(kMaxSourceBytes + 1, ' ')), HasSubstr("limit is 1048576"));
}

TEST(JinjaLimits, AllowRecursionOverTheDeepestJson) {
  const Json deep = parse_json(times("[", kMaxJsonDepth) + times("]", kMaxJsonDepth), "test");
  EXPECT_EQ(render_marked("{% macro m(v) %}{% if v is sequence %}{% for i in v %}{{ m(i) | trim }}{% endfor %}."
                          "{% endif %}{% endmacro %}{{ m(x) }}",
                          deep),
            times(".", kMaxJsonDepth));
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  EXPECT_EQ(render_error(ErrorKind::kInvalidArgument, "{% macro m() %}\n{{ tool.name }}\n{% endmacro %}\n{{ m() }}"),
            "chat template, line 2: cannot look inside 'tool', which is undefined");
  EXPECT_EQ(render_error(ErrorKind::kInvalidArgument, "{% macro m() %}a{% endmacro %}\n{{ m() + 1 }}"),
            "chat template, line 2: cannot apply + to a string and an integer");
  EXPECT_EQ(render_error(ErrorKind::kInvalidArgument, "{# a\nb #}\n{{ raise_exception('No ' ~ x) }}", "way"),
            "chat template, line 3: No way");
  EXPECT_EQ(render_error(ErrorKind::kCorrupt, "\n{% for a in x %}\n\n"),
            "chat template, line 2: this block has no 'endfor'");
  EXPECT_EQ(render_error(ErrorKind::kUnsupported, "{{ x | urlize }}"),
            "chat template, line 1: the filter 'urlize' is not supported");
  EXPECT_THAT(render_error(ErrorKind::kInvalidArgument, "{{ 2 ** 63 }}"), HasSubstr("64 bits"));
  EXPECT_THAT(render_error(ErrorKind::kInvalidArgument,
                           "{% set n = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set n.m = m %}"
                           "{% endwith %}{{ n.m() }}"),
              HasSubstr("after the block that defined it"));
}

}  // namespace
}  // namespace coppice::jinja
