#include "text/grammar/gbnf_grammar.h"

#include <algorithm>

namespace coppice::grammar {

GbnfGrammar::GbnfGrammar(Automaton& automaton, Speller& speller, std::string_view source)
    : automaton_(automaton),
      speller_(speller),
      grammar_(parse_gbnf(source)),
      rule_(automaton.add_rule([this](std::span<const uint32_t> id) { return expand(grammar_.nodes[id[0]]); })) {
  remove_left_recursion(grammar_);
}

// Rules and choices wait until text reaches them. The rest are only as deep as one rule's nesting.
Expr GbnfGrammar::reference_to(uint32_t id) {
  const Gbnf::Node& node = grammar_.nodes[id];
  const bool waits = node.kind == Gbnf::Kind::kRule || (node.kind == Gbnf::Kind::kChoice && !node.parts.empty());
  return waits ? automaton_.call(rule_, {id}, node.can_be_empty) : expand(node);
}

Expr GbnfGrammar::expand(const Gbnf::Node& node) {
  std::vector<Expr> parts(node.parts.size());
  std::ranges::transform(node.parts, parts.begin(), [&](uint32_t id) { return reference_to(id); });
  switch (node.kind) {
    case Gbnf::Kind::kText:
      return automaton_.text(node.text);
    case Gbnf::Kind::kChars:
      return speller_.one(node.chars, Spelling::kRaw);
    case Gbnf::Kind::kRepeat:
      return automaton_.repeat(parts[0], node.min, node.max);
    case Gbnf::Kind::kNotEmpty:
      return automaton_.not_empty(parts[0]);
    case Gbnf::Kind::kChoice:
      return automaton_.either(parts);
    default:
      Expr rest = kEmptyText;
      for (size_t i = parts.size(); i-- > 0;) rest = automaton_.then(parts[i], rest);
      return rest;
  }
}

}  // namespace coppice::grammar
