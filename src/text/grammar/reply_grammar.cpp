#include "text/grammar/reply_grammar.h"

#include "base/error.h"

namespace coppice::grammar {

ReplyGrammar::ReplyGrammar(const ReplyRules& rules) : rules_(rules) {
  const ChatRequest& request = rules.request;
  if (rules.tools != nullptr) calls_.emplace(automaton_, speller_, numbers_, rules.syntax, *rules.tools, request);
  if (request.must_call) return;
  if (!request.grammar.empty()) gbnf_.emplace(automaton_, speller_, request.grammar);
  if (request.schema.is_null()) return;
  // A text that someone else has begun may be laid out in any way.
  const ValueStyle style{.any_space = request.continues_reply,
                         .members = request.continues_reply ? MemberRules::kAllThatAreValid : MemberRules::kInOrder};
  json_.emplace(automaton_, speller_, numbers_, shapes_.emplace(request.schema, BadKeywords::kRefuse), style);
}

bool ReplyGrammar::answer_is_free() const { return !rules_.request.must_call && !json_ && !gbnf_; }

Expr ReplyGrammar::answer(Expr first_text) {
  if (answer_is_free()) return calls_ ? calls_->among_text(first_text) : first_text;
  return automaton_.either({calls_ ? calls_->alone() : kNothing, json_ ? json_->value(Shapes::kRoot) : kNothing,
                            gbnf_ ? gbnf_->root() : kNothing});
}

Expr ReplyGrammar::after_thought() {
  return automaton_.then(automaton_.repeat(automaton_.text("\n"), 0, answer_is_free() ? 0 : 2), answer(kAnyText));
}

Expr ReplyGrammar::opening_of_thought() {
  if (rules_.markers.close.empty() || (rules_.thought == ThoughtState::kClosed && !answer_is_free())) return kNothing;
  if (rules_.thought == ThoughtState::kOpen) return kEmptyText;
  const Expr space = answer_is_free() ? automaton_.repeat(automaton_.one_of(" \t\r\n")) : kEmptyText;
  return automaton_.then(space, automaton_.text(rules_.markers.open));
}

Expr ReplyGrammar::unfinished_thought() {
  return automaton_.then(opening_of_thought(), automaton_.without(automaton_.text(rules_.markers.close)));
}

Expr ReplyGrammar::end_of_thought() {
  return automaton_.then(automaton_.text("\n" + rules_.markers.close), after_thought());
}

Expr ReplyGrammar::start() {
  const Expr opening = opening_of_thought();
  const Expr closed = automaton_.then(automaton_.text(rules_.markers.close), after_thought());
  const Expr with_thought = automaton_.then(unfinished_thought(), answer_is_free() ? automaton_.maybe(closed) : closed);
  if (opening == kEmptyText) return with_thought;
  const Expr reply = automaton_.either({with_thought, answer(automaton_.except(automaton_.then(opening, kAnyText)))});
  if (!json_ || !rules_.request.continues_reply) return reply;
  const auto& begun = rules_.request.messages.back()["content"].get_ref<const std::string&>();
  Expr rest = reply;
  for (size_t at = begun.find_first_not_of(" \t\r\n"); at < begun.size() && rest != kNothing; ++at) {
    rest = automaton_.next(rest, begun[at]);
    if (automaton_.is_cluttered()) automaton_.collect({&rest, 1});
  }
  if (rest == kNothing) fail(ErrorKind::kInvalidArgument, "the message to continue starts no value of the schema");
  return rest;
}

}  // namespace coppice::grammar
