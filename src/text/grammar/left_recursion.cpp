#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/function_ref.h"
#include "text/grammar/automaton.h"
#include "text/grammar/gbnf.h"

namespace coppice::grammar {
namespace {

constexpr int kDeepestLeftRecursion = 200;
constexpr size_t kMostRewrittenParts = 100'000;

using GbnfKind = Gbnf::Kind;

// The least set that holds each node for which `needed` of its `parts_of` are in it.
std::vector<bool> least_fixed_point(const Gbnf& grammar,
                                    FunctionRef<std::span<const uint32_t>(const Gbnf::Node&)> parts_of,
                                    FunctionRef<size_t(const Gbnf::Node&)> needed) {
  std::vector<std::vector<uint32_t>> users(grammar.nodes.size());
  std::vector<int64_t> missing;
  std::vector<uint32_t> found;
  for (uint32_t id = 0; const Gbnf::Node& node : grammar.nodes) {
    for (const uint32_t part : parts_of(node)) users[part].push_back(id);
    missing.push_back(static_cast<int64_t>(needed(node)));
    if (missing.back() == 0) found.push_back(id);
    ++id;
  }
  std::vector<bool> members(grammar.nodes.size());
  for (size_t at = 0; at < found.size(); ++at) {
    members[found[at]] = true;
    for (const uint32_t user : users[found[at]]) {
      if (--missing[user] == 0) found.push_back(user);
    }
  }
  return members;
}

void mark_empty_nodes(Gbnf& grammar) {
  const std::vector<bool> can_be_empty = least_fixed_point(
      grammar, [](const Gbnf::Node& node) { return std::span(node.parts); },
      [](const Gbnf::Node& node) -> size_t {
        if (node.kind == GbnfKind::kSequence) return node.parts.size();
        return (node.kind == GbnfKind::kText && node.text.empty()) || (node.kind == GbnfKind::kRepeat && node.min == 0)
                   ? 0
                   : 1;
      });
  for (size_t id = 0; id < grammar.nodes.size(); ++id) grammar.nodes[id].can_be_empty = can_be_empty[id];
}

// Uses Arden's rule: A = A x | y has the same texts as A = y x*.
class LeftRecursionRemover {
 public:
  explicit LeftRecursionRemover(Gbnf& grammar) : grammar_(grammar), is_open_(grammar.nodes.size()) {
    const auto leading = [&](const Gbnf::Node& node) { return leading_parts(node); };
    is_settled_ = least_fixed_point(grammar, leading, [&](const Gbnf::Node& node) { return leading(node).size(); });
  }

  void remove() {
    for (uint32_t id = 0; id < is_settled_.size(); ++id) {
      if (grammar_.nodes[id].kind == GbnfKind::kRule) split(id, 0);
    }
  }

 private:
  // A node's texts but the empty one, by whether they begin with a rule that is being rewritten.
  struct Split {
    std::vector<uint32_t> plain;
    std::map<uint32_t, std::vector<uint32_t>> after_rule;
  };

  // Those with which its text can begin.
  std::span<const uint32_t> leading_parts(const Gbnf::Node& node) const {
    if (node.kind != GbnfKind::kSequence) return node.parts;
    const auto solid = std::ranges::find_if(node.parts, [&](uint32_t id) { return !grammar_.nodes[id].can_be_empty; });
    return {node.parts.begin(), solid == node.parts.end() ? solid : solid + 1};
  }

  uint32_t add(GbnfKind kind, std::vector<uint32_t> parts, uint32_t min = 0, uint32_t max = kUnbounded) {
    size_ += 1 + parts.size();
    if (size_ > kMostRewrittenParts)
      fail(ErrorKind::kInvalidArgument, "grammar: too many rules begin with one another");
    const auto is_empty = [&](uint32_t id) { return grammar_.nodes[id].can_be_empty; };
    const bool can_be_empty = kind == GbnfKind::kSequence ? std::ranges::all_of(parts, is_empty)
                              : kind == GbnfKind::kNotEmpty
                                  ? false
                                  : (kind == GbnfKind::kRepeat && min == 0) || std::ranges::any_of(parts, is_empty);
    return grammar_.add(
        {.kind = kind, .parts = std::move(parts), .min = min, .max = max, .can_be_empty = can_be_empty});
  }

  void append(const Split& start, uint32_t rest, Split& whole) {
    const auto followed = [&](const std::vector<uint32_t>& options) {
      return add(GbnfKind::kSequence, {add(GbnfKind::kChoice, options), rest});
    };
    if (!start.plain.empty()) whole.plain.push_back(followed(start.plain));
    for (const auto& [rule, options] : start.after_rule) whole.after_rule[rule].push_back(followed(options));
  }

  Split split(uint32_t id, int depth) {
    if (depth > kDeepestLeftRecursion)
      fail(ErrorKind::kInvalidArgument, "grammar: too many rules begin with one another");
    if (is_settled_[id]) return depth == 0 ? Split{} : Split{{add(GbnfKind::kNotEmpty, {id})}, {}};
    const Gbnf::Node node = grammar_.nodes[id];
    if (node.kind == GbnfKind::kRule) return split_rule(id, depth);
    Split whole;
    for (size_t i = 0; i < leading_parts(node).size() && (node.kind != GbnfKind::kRepeat || node.max > 0); ++i) {
      const bool is_sequence = node.kind == GbnfKind::kSequence;
      const auto later = is_sequence ? node.parts.begin() + static_cast<ptrdiff_t>(i) + 1 : node.parts.end();
      const uint32_t rest =
          node.kind == GbnfKind::kRepeat
              ? add(GbnfKind::kRepeat, node.parts, std::max(node.min, 1U) - 1, node.max - (node.max != kUnbounded))
              : add(GbnfKind::kSequence, {later, node.parts.end()});
      append(split(node.parts[i], depth + 1), rest, whole);
    }
    return whole;
  }

  Split split_rule(uint32_t rule, int depth) {
    if (is_open_[rule]) return {{}, {{rule, {add(GbnfKind::kSequence, {})}}}};
    is_open_[rule] = true;
    Split body = split(grammar_.nodes[rule].parts[0], depth + 1);
    is_open_[rule] = false;
    const uint32_t loop = add(GbnfKind::kRepeat, {add(GbnfKind::kChoice, body.after_rule[rule])});
    body.after_rule.erase(rule);
    Split solved;
    append(body, loop, solved);
    if (!solved.after_rule.empty()) return solved;  // It waits on a rule further out.
    if (grammar_.nodes[rule].can_be_empty) solved.plain.push_back(add(GbnfKind::kSequence, {}));
    const uint32_t rewritten = add(GbnfKind::kChoice, solved.plain);
    grammar_.nodes[rule].parts = {rewritten};
    is_settled_[rule] = true;
    return split(rule, depth);
  }

  Gbnf& grammar_;
  std::vector<bool> is_settled_;  // No left recursion starts from it.
  std::vector<bool> is_open_;
  size_t size_ = 0;
};

}  // namespace

void remove_left_recursion(Gbnf& grammar) {
  mark_empty_nodes(grammar);
  LeftRecursionRemover(grammar).remove();
}

}  // namespace coppice::grammar
