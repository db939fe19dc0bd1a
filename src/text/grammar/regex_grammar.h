#pragma once

#include "text/grammar/spelling.h"

namespace coppice::grammar {

// The texts in which a regular expression finds a match, or with `matches` false finds none. What cannot be compiled is
// loosened. The result is meant to be intersected with the well-spelled texts: it does not check what follows a match.
Expr regex_grammar(Automaton& automaton, Speller& speller, std::string_view pattern, Spelling spelling,
                   bool matches = true);

}  // namespace coppice::grammar
