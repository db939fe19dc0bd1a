#pragma once

#include <string>

#include "text/grammar/automaton.h"
#include "text/harmony.h"

namespace coppice::grammar {

// The bytes by which a grammar knows a token of a Harmony model. A control token gets a first byte that is never UTF-8,
// and an ordinary token with that byte gets none, so no text can spell a control token and no string can hold one.
std::string harmony_grammar_piece(std::string_view piece);

// Makes the expressions for what surrounds the text of Harmony's messages. See text/harmony.h.
class HarmonyGrammar {
 public:
  explicit HarmonyGrammar(Automaton& automaton) : automaton_(automaton) {}

  Expr text();          // Any without control tokens.
  Expr next_message();  // From the end of one message's text to the header of the next.
  Expr channel(std::string_view name) { return automaton_.then(control(harmony::kChannel), automaton_.text(name)); }
  Expr header(std::string_view channel_name);

  // A call's header names its recipient before or after its channel. These are the parts around the name.
  Expr before_name(bool channel_first);
  Expr after_name(bool channel_first);

 private:
  Expr control(std::string_view piece) { return automaton_.text(harmony_grammar_piece(piece)); }
  Expr call_channel() { return automaton_.either({channel("commentary"), channel("analysis")}); }
  Expr end_of_header();

  Automaton& automaton_;
};

}  // namespace coppice::grammar
