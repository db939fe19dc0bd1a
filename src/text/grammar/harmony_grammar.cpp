#include "text/grammar/harmony_grammar.h"

namespace coppice::grammar {
namespace {

constexpr std::string_view kControlByte = "\xFF";
constexpr uint32_t kLongestContentType = 16;

}  // namespace

std::string harmony_grammar_piece(std::string_view piece) {
  if (harmony::is_control(piece)) return std::string(kControlByte).append(piece);
  return std::string(piece.find(kControlByte) == std::string_view::npos ? piece : "");
}

Expr HarmonyGrammar::text() { return automaton_.repeat(automaton_.none_of(kControlByte)); }

Expr HarmonyGrammar::next_message() {
  return automaton_.sequence({control(harmony::kEnd), control(harmony::kStart), automaton_.text("assistant")});
}

// A content type, such as " json" or " <|constrain|>json", may come first.
Expr HarmonyGrammar::end_of_header() {
  const Expr space = automaton_.text(" ");
  const Expr letter = automaton_.either({automaton_.range('a', 'z'), automaton_.range('A', 'Z')});
  const Expr marked =
      automaton_.sequence({automaton_.maybe(space), control(harmony::kConstrain), automaton_.maybe(space)});
  const Expr type =
      automaton_.then(automaton_.either({space, marked}), automaton_.repeat(letter, 1, kLongestContentType));
  return automaton_.then(automaton_.maybe(type), control(harmony::kMessage));
}

Expr HarmonyGrammar::header(std::string_view channel_name) {
  // Models sometimes begin a commentary's header by mistake. Held to it, they would think aloud in the answer.
  const Expr slip = automaton_.then(channel("commentary"), automaton_.maybe(automaton_.text(" to=assistant")));
  if (channel_name == "commentary") return automaton_.then(channel(channel_name), control(harmony::kMessage));
  const Expr end = channel_name == "final" ? end_of_header() : control(harmony::kMessage);
  return automaton_.sequence({automaton_.maybe(slip), channel(channel_name), end});
}

Expr HarmonyGrammar::before_name(bool channel_first) {
  return automaton_.then(channel_first ? call_channel() : kEmptyText, automaton_.text(harmony::kRecipient));
}

Expr HarmonyGrammar::after_name(bool channel_first) {
  return automaton_.then(channel_first ? kEmptyText : call_channel(), end_of_header());
}

}  // namespace coppice::grammar
