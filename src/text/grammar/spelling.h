#pragma once

#include "text/grammar/automaton.h"
#include "text/grammar/char_set.h"

namespace coppice::grammar {

// How characters may be written.
enum class Spelling : uint32_t {
  kRaw,             // As UTF-8.
  kJson,            // Inside a JSON string.
  kInDoubleQuotes,  // With the escapes of JSON and of Python, and with line breaks raw or escaped.
  kInSingleQuotes,
  kAnyQuoteRaw,  // The same, where a quote need not be escaped.
};

// Makes the expressions for characters in each spelling.
class Speller {
 public:
  explicit Speller(Automaton& automaton);
  Speller(const Speller&) = delete;
  Speller& operator=(const Speller&) = delete;

  // One character of the set.
  Expr one(const CharSet& chars, Spelling spelling);
  // In kJson, a text has only its usual spelling, so that all of it is forced.
  Expr exactly(std::string_view text, Spelling spelling, Expr rest = kEmptyText);

 private:
  Expr spell(const CharSet& chars, Spelling spelling);
  Expr utf8(const CharSet& chars);
  Expr escaped(const CharSet& chars, bool is_json);
  Expr hex(CharSet::Range range, int digits);

  Automaton& automaton_;
  uint32_t rule_;
};

}  // namespace coppice::grammar
