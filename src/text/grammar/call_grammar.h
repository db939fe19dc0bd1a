#pragma once

#include <map>

#include "text/chat_request.h"
#include "text/grammar/value_grammar.h"
#include "text/tools/tool_set.h"
#include "text/tools/tool_syntax.h"

namespace coppice::grammar {

// Makes the expressions for tool calls in one family's syntax. A tool's schema is compiled when it is first called.
class CallGrammar {
 public:
  CallGrammar(Automaton& automaton, Speller& speller, NumberGrammar& numbers, const ToolSyntax& syntax,
              const ToolSet& tools, const ChatRequest& request);
  CallGrammar(const CallGrammar&) = delete;
  CallGrammar& operator=(const CallGrammar&) = delete;

  // Text with any number of calls in it. `first_text` is a further condition on what comes before the first.
  Expr among_text(Expr first_text);
  // At least one call, and nothing else.
  Expr alone();

 private:
  bool is_list() const;
  Expr start_of_call();
  Expr block();
  Expr call();
  Expr named_call(std::string_view before, Expr between);
  Expr harmony_call(bool channel_first);
  Expr json_call();
  Expr bare_opening();
  Expr quoted_name(uint32_t tool);
  Expr each_tool(FunctionRef<Expr(uint32_t)> make);
  Expr arguments(uint32_t tool) { return automaton_.call(arguments_rule_, {tool}); }
  Expr expand_arguments(uint32_t tool);

  Automaton& automaton_;
  Speller& speller_;
  NumberGrammar& numbers_;
  const ToolSyntax& syntax_;
  const ToolSet& tools_;
  std::optional<size_t> forced_;
  bool single_;
  std::map<uint32_t, ValueGrammar> values_;
  uint32_t call_rule_;
  uint32_t name_last_rule_;
  uint32_t arguments_rule_;
};

}  // namespace coppice::grammar
