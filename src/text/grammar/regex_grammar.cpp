#include "text/grammar/regex_grammar.h"

#include <algorithm>
#include <utility>

#include "text/grammar/regex_parser.h"

namespace coppice::grammar {
namespace {

// Each node is compiled together with all that follows it to the end of the text. A look ahead is then an
// intersection, and `$` asks that what follows can be empty.
class RegexCompiler {
 public:
  RegexCompiler(Automaton& automaton, Speller& speller, Spelling spelling)
      : automaton_(automaton), speller_(speller), spelling_(spelling) {}

  Expr search(const RegexNode& root) {
    const Expr skipped = automaton_.repeat(speller_.one(CharSet::all(), spelling_), 1);
    return automaton_.either(
        {compile(root, Place::kStart, kAnyText), automaton_.then(skipped, compile(root, Place::kLater, kAnyText))});
  }

  bool is_loosened() const { return is_loosened_; }

 private:
  using Kind = RegexNode::Kind;
  enum class Place { kStart, kLater, kEither };

  static bool takes_no_text(const RegexNode& node) {
    return node.kind >= Kind::kStart || (node.kind != Kind::kChars && std::ranges::all_of(node.parts, takes_no_text));
  }

  static bool looks_around(const RegexNode& node) {
    return node.kind >= Kind::kStart || std::ranges::any_of(node.parts, looks_around);
  }

  // Inside a repeat, what follows is not known, and `sees_end` is false.
  Expr compile(const RegexNode& node, Place place, Expr rest, bool sees_end = true) {
    const bool is_ignored =
        node.kind >= Kind::kStart && (!sees_end || (node.kind == Kind::kStart && place == Place::kEither));
    is_loosened_ = is_loosened_ || node.is_loosened || is_ignored;
    if (is_ignored) return rest;
    switch (node.kind) {
      case Kind::kChars:
        return automaton_.then(speller_.one(node.chars, spelling_), rest);
      case Kind::kStart:
        return place == Place::kStart ? rest : kNothing;
      case Kind::kEnd:
        return automaton_.can_end(rest) ? kEmptyText : kNothing;
      case Kind::kAhead:
        return automaton_.both({compile(node.parts[0], place, kAnyText), rest});
      case Kind::kNotAhead:
        return automaton_.both({not_ahead(node.parts[0], place), rest});
      case Kind::kRepeat:
        return repeat(node, place, rest, sees_end);
      case Kind::kSequence:
        return sequence(node.parts, place, rest, sees_end);
      case Kind::kChoice:
        break;
    }
    std::vector<Expr> options;
    for (const RegexNode& option : node.parts) options.push_back(compile(option, place, rest, sees_end));
    return automaton_.either(options);
  }

  // The complement of something loosened would be too narrow.
  Expr not_ahead(const RegexNode& node, Place place) {
    const bool was_loosened = std::exchange(is_loosened_, false);
    const Expr unwanted = compile(node, place, kAnyText);
    const Expr wanted = is_loosened_ ? kAnyText : automaton_.except(unwanted);
    is_loosened_ = is_loosened_ || was_loosened;
    return wanted;
  }

  Expr sequence(const std::vector<RegexNode>& parts, Place place, Expr rest, bool sees_end) {
    const size_t first_text = std::ranges::find_if_not(parts, takes_no_text) - parts.begin();
    for (size_t i = parts.size(); i-- > 0;) {
      rest = compile(parts[i], i > first_text && place == Place::kStart ? Place::kEither : place, rest, sees_end);
    }
    return rest;
  }

  Expr repeat(const RegexNode& node, Place place, Expr rest, bool sees_end) {
    const RegexNode& part = node.parts[0];
    if (node.max == 1 && looks_around(part)) {
      return automaton_.either({compile(part, place, rest, sees_end), node.min == 0 ? rest : kNothing});
    }
    return automaton_.then(automaton_.repeat(compile(part, place, kEmptyText, false), node.min, node.max), rest);
  }

  Automaton& automaton_;
  Speller& speller_;
  Spelling spelling_;
  bool is_loosened_ = false;
};

}  // namespace

Expr regex_grammar(Automaton& automaton, Speller& speller, std::string_view pattern, Spelling spelling, bool matches) {
  if (pattern.find("\\p") != std::string_view::npos || pattern.find("\\P") != std::string_view::npos) {
    automaton.refuse_hurry();  // The first use of a category reads all of Unicode.
  }
  automaton.spend(2 * std::ssize(pattern));
  const std::optional<RegexNode> root = parse_regex(pattern);
  if (!root) return kAnyText;
  RegexCompiler compiler(automaton, speller, spelling);
  const Expr found = compiler.search(*root);
  return matches ? found : compiler.is_loosened() ? kAnyText : automaton.except(found);
}

}  // namespace coppice::grammar
