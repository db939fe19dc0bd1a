#pragma once

#include "text/grammar/spelling.h"
#include "text/schema/shapes.h"

namespace coppice::grammar {

// The ways in which a string or a key is set off. text/tools reads each of them back.
enum class Quoting {
  kJson,
  kDouble,
  kSingle,
  kTripleDouble,
  kTripleSingle,
  kUnescapedSingle,  // A Python argument as LFM's template writes it, in which a quote need not be escaped.
  kDelimited,        // Between two of Gemma's markers.
  kBareKey,          // Gemma's.
  kKeyword,          // The name of a Python argument.
  kTagName,          // After <parameter=.
  kNone,             // A value between XML tags, which the caller adds.
};

// Makes the expressions for strings, with their quotes.
class StringGrammar {
 public:
  StringGrammar(Automaton& automaton, Speller& speller, bool heeds_formats)
      : automaton_(automaton), speller_(speller), heeds_formats_(heeds_formats) {}

  Expr literal(std::string_view text, Quoting quoting, Expr rest = kEmptyText);
  Expr string(const StringShape& shape, Quoting quoting);
  // A name that is not listed, and that matches just those of the patterns that have a bit in `matched`.
  Expr other_name(std::span<const ObjectShape::Member> listed, std::span<const SchemaPattern* const> patterns,
                  uint32_t matched, const ValueShape& names, Quoting quoting);

 private:
  Expr content(const StringShape& shape, Spelling spelling);
  Expr any_of(const std::vector<std::string_view>& texts, Spelling spelling);
  Expr readable(Quoting quoting);
  Expr readable_unescaped();
  Expr quoted(Expr content, Quoting quoting);

  Automaton& automaton_;
  Speller& speller_;
  bool heeds_formats_;
};

// What may stand between the tokens of a call. It is bounded, so that a model cannot pad for ever.
Expr optional_space(Automaton& automaton);

}  // namespace coppice::grammar
