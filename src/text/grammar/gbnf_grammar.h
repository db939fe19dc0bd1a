#pragma once

#include "text/grammar/gbnf.h"
#include "text/grammar/spelling.h"

namespace coppice::grammar {

// The texts of a grammar in GBNF.
class GbnfGrammar {
 public:
  // Throws kInvalidArgument if it is malformed.
  GbnfGrammar(Automaton& automaton, Speller& speller, std::string_view source);
  GbnfGrammar(const GbnfGrammar&) = delete;
  GbnfGrammar& operator=(const GbnfGrammar&) = delete;

  Expr root() { return reference_to(grammar_.root); }

 private:
  Expr reference_to(uint32_t id);
  Expr expand(const Gbnf::Node& node);

  Automaton& automaton_;
  Speller& speller_;
  Gbnf grammar_;
  uint32_t rule_;
};

}  // namespace coppice::grammar
