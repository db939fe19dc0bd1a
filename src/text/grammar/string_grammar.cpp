#include "text/grammar/string_grammar.h"

#include <nlohmann/json.hpp>

#include "text/grammar/regex_grammar.h"
#include "text/schema/formats.h"
#include "text/tools/tool_syntax.h"

namespace coppice::grammar {
namespace {

constexpr uint32_t kDeepestIndent = 40;

struct Quotes {
  std::string_view mark;
  Spelling spelling;
};

Quotes quotes_of(Quoting quoting) {
  switch (quoting) {
    case Quoting::kJson:
      return {"\"", Spelling::kJson};
    case Quoting::kDouble:
      return {"\"", Spelling::kInDoubleQuotes};
    case Quoting::kSingle:
      return {"'", Spelling::kInSingleQuotes};
    case Quoting::kTripleDouble:
      return {R"(""")", Spelling::kAnyQuoteRaw};
    case Quoting::kTripleSingle:
      return {"'''", Spelling::kAnyQuoteRaw};
    case Quoting::kUnescapedSingle:
      return {"'", Spelling::kAnyQuoteRaw};
    case Quoting::kDelimited:
      return {ToolSyntax::kQuote, Spelling::kRaw};
    default:
      return {"", Spelling::kRaw};
  }
}

// Any text in which a backslash takes the next byte with it, and these bytes do not stand alone.
Expr escaped_text(Automaton& automaton, const std::string& excluded) {
  return automaton.repeat(
      automaton.either({automaton.none_of("\\" + excluded), automaton.then(automaton.text("\\"), kAnyByte)}));
}

}  // namespace

Expr optional_space(Automaton& automaton) {
  const Expr line_break = automaton.then(automaton.maybe(automaton.text("\r")), automaton.text("\n"));
  const Expr indent = automaton.repeat(automaton.one_of(" \t"), 0, kDeepestIndent);
  return automaton.then(automaton.repeat(automaton.text(" "), 0, 2),
                        automaton.maybe(automaton.then(automaton.repeat(line_break, 1, 2), indent)));
}

Expr StringGrammar::quoted(Expr content, Quoting quoting) {
  const Expr mark = automaton_.text(quotes_of(quoting).mark);
  return automaton_.sequence({mark, content, mark});
}

Expr StringGrammar::literal(std::string_view text, Quoting quoting, Expr rest) {
  const auto [mark, spelling] = quotes_of(quoting);
  // The reader knows the keys that a schema lists, whatever is in them, but it has skipped any space before one.
  const bool is_bare = quoting == Quoting::kBareKey || quoting == Quoting::kKeyword;
  if (is_bare && (text.empty() || text.find_first_of(" \t\r\n})") == 0)) return kNothing;
  const bool is_safe = is_bare || quoting == Quoting::kTagName || text.find_first_of("'\"") == std::string_view::npos;
  if (is_safe) return automaton_.text(mark, speller_.exactly(text, spelling, automaton_.text(mark, rest)));
  return automaton_.then(quoted(automaton_.both({speller_.exactly(text, spelling), readable(quoting)}), quoting), rest);
}

Expr StringGrammar::string(const StringShape& shape, Quoting quoting) {
  return quoted(automaton_.both({content(shape, quotes_of(quoting).spelling), readable(quoting)}), quoting);
}

Expr StringGrammar::any_of(const std::vector<std::string_view>& texts, Spelling spelling) {
  std::vector<Expr> options;
  options.reserve(texts.size());
  for (const std::string_view text : texts) options.push_back(speller_.exactly(text, spelling));
  return automaton_.either(options);
}

Expr StringGrammar::other_name(std::span<const ObjectShape::Member> listed,
                               std::span<const SchemaPattern* const> patterns, uint32_t matched,
                               const ValueShape& names, Quoting quoting) {
  const Spelling spelling = quotes_of(quoting).spelling;
  std::vector<Expr> allowed;
  for (const StringShape& shape : names.strings) allowed.push_back(content(shape, spelling));
  for (const Json* name : names.literals) {
    if (name->is_string()) allowed.push_back(speller_.exactly(name->get_ref<const std::string&>(), spelling));
  }
  std::vector<std::string_view> listed_names;
  for (const ObjectShape::Member& member : listed) listed_names.push_back(member.name);
  // A bare key may have a colon in it, but after a listed name the colon starts the value.
  const Expr suffix = automaton_.maybe(automaton_.then(automaton_.text(":"), kAnyText));
  const Expr taken =
      automaton_.then(any_of(listed_names, spelling), quoting == Quoting::kBareKey ? suffix : kEmptyText);
  std::vector<Expr> conditions = {automaton_.either(allowed), automaton_.except(taken), readable(quoting)};
  for (size_t i = 0; i < patterns.size(); ++i) {
    const bool matches = (matched >> i & 1) != 0;
    conditions.push_back(regex_grammar(automaton_, speller_, patterns[i]->source(), spelling, matches));
  }
  return quoted(automaton_.both(conditions), quoting);
}

Expr StringGrammar::content(const StringShape& shape, Spelling spelling) {
  Expr character = speller_.one(CharSet::all(), spelling);
  if (spelling != Spelling::kRaw && spelling != Spelling::kJson && shape.length.min <= 1) {
    // As in Python, a backslash that starts no escape is itself: "\d", "C:\users".
    const Expr unknown = speller_.one(~CharSet::of("\"\\/'0abfnrtuvxU"), Spelling::kRaw);
    const Expr no_number = automaton_.then(automaton_.one_of("uxU"),
                                           automaton_.either({automaton_.range('g', 'z'), automaton_.range('G', 'Z')}));
    character =
        automaton_.either({character, automaton_.then(automaton_.text("\\"), automaton_.either({unknown, no_number}))});
  }
  std::vector<Expr> conditions = {automaton_.repeat(character, shape.length.min, shape.length.max),
                                  automaton_.except(any_of(shape.excluded, spelling))};
  for (const SchemaPattern* pattern : shape.patterns) {
    conditions.push_back(regex_grammar(automaton_, speller_, pattern->source(), spelling));
  }
  for (size_t i = 0; heeds_formats_ && i < shape.formats.size(); ++i) {
    const std::string pattern = format_pattern(shape.formats[i]);
    if (!pattern.empty()) conditions.push_back(regex_grammar(automaton_, speller_, pattern, spelling));
  }
  return automaton_.both(conditions);
}

// The contents that are read back whole, without ending early.
Expr StringGrammar::readable(Quoting quoting) {
  const std::string mark(quotes_of(quoting).mark);
  const auto bytes_but = [&](const std::string& excluded) {
    return automaton_.repeat(automaton_.none_of("\t\r\n" + excluded));
  };
  switch (quoting) {
    case Quoting::kTripleDouble:
    case Quoting::kTripleSingle: {
      const Expr ending =
          automaton_.either({automaton_.then(automaton_.text(mark), kAnyText), automaton_.text(mark.substr(2))});
      return automaton_.except(automaton_.then(escaped_text(automaton_, ""), ending));
    }
    case Quoting::kUnescapedSingle:
      return readable_unescaped();
    case Quoting::kDelimited:
      return automaton_.without(automaton_.text(mark));
    case Quoting::kBareKey: {
      const Expr after_colon = automaton_.then(automaton_.text(":"), bytes_but(":,{}[]\"'<"));
      return automaton_.sequence(
          {automaton_.none_of(" \t\r\n:,{}\"'<"), bytes_but(":{}"), automaton_.repeat(after_colon)});
    }
    case Quoting::kKeyword:
      return automaton_.then(automaton_.none_of(" \t\r\n=,()}\"'<"), bytes_but("=,()}'"));
    case Quoting::kTagName:
      return bytes_but(">");
    default:
      return kAnyText;
  }
}

// The first bare quote ends the string if a comma or a parenthesis follows. If none does, the model is not escaping
// its quotes, and the string ends only at a quote that is followed by the next argument or by the end of the call.
Expr StringGrammar::readable_unescaped() {
  const Expr quote = automaton_.text("'");
  const Expr space = automaton_.repeat(automaton_.one_of(" \t\r\n"));
  const Expr early_end =
      automaton_.sequence({escaped_text(automaton_, "'"), quote, space, automaton_.one_of(",)"), kAnyText});
  const Expr next_argument =
      automaton_.sequence({automaton_.text(","), automaton_.repeat(automaton_.none_of("'=()")), automaton_.text("=")});
  const Expr next_call =
      automaton_.sequence({automaton_.text(","), automaton_.repeat(automaton_.none_of("'=()")), automaton_.text("(")});
  const Expr end_of_call =
      automaton_.sequence({automaton_.text(")"), space, automaton_.either({automaton_.text("]"), next_call})});
  const Expr late_end = automaton_.sequence(
      {escaped_text(automaton_, ""), quote, space, automaton_.either({next_argument, end_of_call}), kAnyText});
  return automaton_.except(automaton_.either({early_end, late_end, automaton_.then(automaton_.text("''"), kAnyText)}));
}

}  // namespace coppice::grammar
