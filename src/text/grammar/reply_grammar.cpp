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
  return automaton_.either({calls_ ? calls_->alone() : kNothing, formal_answer()});
}

Expr ReplyGrammar::formal_answer() {
  return automaton_.either({json_ ? json_->value(Shapes::kRoot) : kNothing, gbnf_ ? gbnf_->root() : kNothing});
}

Expr ReplyGrammar::final_text() { return answer_is_free() ? kAnyText : formal_answer(); }

// Up to any place in the text of the last.
Expr ReplyGrammar::analysis_messages() {
  if (rules_.thought != ThoughtState::kUndecided) return kNothing;
  const Expr message = automaton_.then(harmony_.header("analysis"), harmony_.text());
  return automaton_.then(message, automaton_.repeat(automaton_.then(harmony_.next_message(), message)));
}

Expr ReplyGrammar::messages_after_analysis() {
  const Expr last =
      automaton_.either({calls_ ? calls_->alone() : kNothing, automaton_.then(harmony_.header("final"), final_text())});
  if (!answer_is_free()) return last;
  const Expr rest = automaton_.maybe(automaton_.then(harmony_.next_message(), last));
  return automaton_.either({last, automaton_.sequence({harmony_.header("commentary"), harmony_.text(), rest})});
}

// A call may go on the analysis channel too. But a model that opens it to think would then be forced into one.
Expr ReplyGrammar::messages_without_analysis() {
  return automaton_.both(
      {messages_after_analysis(), automaton_.except(automaton_.then(harmony_.channel("analysis"), kAnyText))});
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
  if (rules_.markers.channels) return analysis_messages();
  return automaton_.then(opening_of_thought(), automaton_.without(automaton_.text(rules_.markers.close)));
}

Expr ReplyGrammar::end_of_thought() {
  if (rules_.markers.channels) return automaton_.then(harmony_.next_message(), messages_without_analysis());
  return automaton_.then(automaton_.text("\n" + rules_.markers.close), after_thought());
}

Expr ReplyGrammar::whole_reply() {
  if (rules_.thought == ThoughtState::kInAnswer) {
    if (rules_.request.must_call)
      fail(ErrorKind::kInvalidArgument, "this model cannot call a tool in a message that it continues");
    return final_text();
  }
  if (rules_.markers.channels) {
    if (rules_.thought == ThoughtState::kClosed) return messages_without_analysis();
    const Expr thought = automaton_.then(analysis_messages(), harmony_.next_message());
    return automaton_.then(automaton_.maybe(thought), messages_after_analysis());
  }
  const Expr opening = opening_of_thought();
  const Expr closed = automaton_.then(automaton_.text(rules_.markers.close), after_thought());
  const Expr with_thought = automaton_.then(unfinished_thought(), answer_is_free() ? automaton_.maybe(closed) : closed);
  if (opening == kEmptyText) return with_thought;
  return automaton_.either({with_thought, answer(automaton_.except(automaton_.then(opening, kAnyText)))});
}

Expr ReplyGrammar::start() {
  const Expr reply = whole_reply();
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
