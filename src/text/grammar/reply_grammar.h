#pragma once

#include "text/grammar/call_grammar.h"
#include "text/grammar/gbnf_grammar.h"
#include "text/grammar/harmony_grammar.h"
#include "text/thoughts.h"

namespace coppice::grammar {

// What a reply's grammar is made from. All of it must outlive the grammar.
struct ReplyRules {
  const ChatRequest& request;
  const ToolSet* tools;  // Null if there are none.
  const ToolSyntax& syntax;
  const ThoughtMarkers& markers;
  ThoughtState thought;  // kClosed if the reply is not meant to have one.
};

// All that a reply may say: any thought, which is never constrained, and then an answer or calls.
class ReplyGrammar {
 public:
  // Throws kInvalidArgument if the request's schema or grammar is malformed.
  explicit ReplyGrammar(const ReplyRules& rules);

  Automaton& automaton() { return automaton_; }

  // Throws kInvalidArgument if the reply continues a text that its schema rules out.
  Expr start();
  // The starts of a reply that are inside its thought.
  Expr unfinished_thought();
  // The rest of a reply whose thought must end now.
  Expr end_of_thought();

 private:
  bool answer_is_free() const;
  Expr opening_of_thought();
  Expr answer(Expr first_text);
  Expr after_thought();
  Expr formal_answer();
  Expr whole_reply();
  // The same parts of a reply on channels.
  Expr analysis_messages();
  Expr final_text();
  Expr messages_after_analysis();
  Expr messages_without_analysis();

  ReplyRules rules_;
  Automaton automaton_;
  Speller speller_{automaton_};
  NumberGrammar numbers_{automaton_};
  HarmonyGrammar harmony_{automaton_};
  std::optional<Shapes> shapes_;
  std::optional<ValueGrammar> json_;
  std::optional<GbnfGrammar> gbnf_;
  std::optional<CallGrammar> calls_;
};

}  // namespace coppice::grammar
