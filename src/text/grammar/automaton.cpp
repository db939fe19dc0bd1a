// Making and keeping expressions. derivatives.cpp matches text with them.

#include "text/grammar/automaton.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace coppice::grammar {

Automaton::Automaton() : table_(256, kUnknown) {
  intern(Kind::kConstant, std::array{kNothing}, false);
  intern(Kind::kConstant, std::array{kEmptyText}, true);
  range(0, 255);
  intern(Kind::kRepeat, std::array{kAnyByte, 0U, kUnbounded}, true);
}

void Automaton::allow(int64_t work, size_t bytes, bool in_a_hurry) {
  work_left_ = work;
  most_bytes_ = bytes;
  in_a_hurry_ = in_a_hurry;
}

void Automaton::spend(int64_t work) {
  work_left_ -= work;
  if (work_left_ < 0) throw OutOfWork();
}

void Automaton::refuse_hurry() const {
  if (in_a_hurry_) throw OutOfWork();
}

size_t Automaton::bytes() const {
  return nodes_.size() * sizeof(Node) + (words_.size() + table_.size() + steps_.size()) * sizeof(uint32_t) +
         partitions_.size() * 2 * sizeof(Partition);
}

std::span<const uint32_t> Automaton::operands(const Node& node) const {
  const size_t count = node.kind < Kind::kThen ? 0 : node.kind == Kind::kRepeat ? 1 : node.word_count;
  return std::span(words_).subspan(node.first_word, count);
}

std::vector<Expr> Automaton::operands_of(Expr expr) const {
  const auto parts = operands(nodes_[expr]);
  return {parts.begin(), parts.end()};
}

void Automaton::describe(Node& node) const {
  constexpr uint64_t kFar = 1 << 30;
  uint64_t sum = 0;
  uint64_t least = kFar;
  size_t live = 0;
  for (const Expr part : operands(node)) {
    sum += nodes_[part].distance;
    least = std::min<uint64_t>(least, nodes_[part].distance);
    live += nodes_[part].life == Life::kLive ? 1 : 0;
  }
  const uint64_t distance = node.kind == Kind::kEither                             ? least
                            : node.kind == Kind::kRepeat                           ? sum * words_[node.first_word + 1]
                            : node.kind == Kind::kThen || node.kind == Kind::kBoth ? sum
                                                                                   : 1;
  node.distance = node.can_end ? 0 : static_cast<uint32_t>(std::min(distance, kFar));
  const bool needs_search = node.kind == Kind::kBoth || node.kind == Kind::kExcept;
  const bool parts_suffice = node.kind == Kind::kEither ? live > 0 : live == operands(node).size();
  node.life = node.can_end                     ? Life::kLive
              : node.kind == Kind::kConstant   ? Life::kDead
              : !needs_search && parts_suffice ? Life::kLive
                                               : Life::kUnknown;
}

void Automaton::grow_table() {
  table_.assign(2 * table_.size(), kUnknown);
  for (Expr expr = 0; expr < nodes_.size(); ++expr) {
    size_t slot = nodes_[expr].hash & (table_.size() - 1);
    while (table_[slot] != kUnknown) slot = (slot + 1) & (table_.size() - 1);
    table_[slot] = expr;
  }
}

Expr Automaton::intern(Kind kind, std::span<const uint32_t> words, bool can_end) {
  spend(1 + std::ssize(words) / 8);
  auto wide_hash = static_cast<uint64_t>(kind);
  for (const uint32_t value : words) wide_hash = hash_append(wide_hash, value);
  const auto hash = static_cast<uint32_t>(wide_hash);
  size_t slot = hash & (table_.size() - 1);
  for (; table_[slot] != kUnknown; slot = (slot + 1) & (table_.size() - 1)) {
    const Node& node = nodes_[table_[slot]];
    if (node.hash == hash && node.kind == kind &&
        std::ranges::equal(words, std::span(words_).subspan(node.first_word, node.word_count))) {
      return table_[slot];
    }
  }
  if (bytes() > most_bytes_) throw OutOfWork();
  Node node{kind, can_end, Life::kUnknown, static_cast<uint32_t>(words_.size()), static_cast<uint32_t>(words.size()),
            hash, 0};
  words_.insert(words_.end(), words.begin(), words.end());
  describe(node);
  nodes_.push_back(node);
  const Expr expr = table_[slot] = static_cast<Expr>(nodes_.size() - 1);
  if (2 * nodes_.size() > table_.size()) grow_table();
  return expr;
}

// An expression is always made after its operands, so one sweep down finds what is used, and one up copies it.
void Automaton::collect(std::span<Expr> kept) {
  std::vector<Expr> renumbered(nodes_.size(), kUnknown);
  for (const Expr expr : kept) renumbered[expr] = expr;
  for (size_t expr = nodes_.size(); expr-- > 0;) {
    if (renumbered[expr] == kUnknown) continue;
    for (const Expr part : operands(nodes_[expr])) renumbered[part] = part;
  }
  Automaton fresh;
  for (size_t expr = 0; expr < nodes_.size(); ++expr) {
    if (renumbered[expr] == kUnknown) continue;
    const Node& node = nodes_[expr];
    const auto old_words = std::span(words_).subspan(node.first_word, node.word_count);
    std::vector<uint32_t> words(old_words.begin(), old_words.end());
    for (size_t i = 0; i < operands(node).size(); ++i) words[i] = renumbered[words[i]];
    renumbered[expr] = fresh.intern(node.kind, words, node.can_end);
  }
  for (Expr& expr : kept) expr = renumbered[expr];
  fresh.rules_ = std::move(rules_);
  fresh.allow(work_left_, most_bytes_, in_a_hurry_);
  fresh.kept_bytes_ = std::min(fresh.bytes(), most_bytes_);
  *this = std::move(fresh);
}

Expr Automaton::range(uint8_t first, uint8_t last) {
  return first > last ? kNothing : intern(Kind::kRange, std::array<uint32_t, 2>{first, last}, false);
}

Expr Automaton::one_of(std::string_view bytes) {
  std::vector<Expr> options;
  for (const uint8_t byte : bytes) options.push_back(range(byte, byte));
  return either(options);
}

Expr Automaton::none_of(std::string_view bytes) {
  std::vector<uint8_t> sorted(bytes.begin(), bytes.end());
  std::ranges::sort(sorted);
  std::vector<Expr> options;
  int first = 0;
  for (const int byte : sorted) {
    if (byte > first) options.push_back(range(first, byte - 1));
    first = byte + 1;
  }
  if (first <= 255) options.push_back(range(first, 255));
  return either(options);
}

Expr Automaton::text(std::string_view bytes, Expr rest) {
  if (rest == kNothing) return kNothing;
  for (size_t at = bytes.size(); at-- > 0;) rest = link(range(bytes[at], bytes[at]), rest);
  return rest;
}

// `first` is no sequence itself.
Expr Automaton::link(Expr first, Expr second) {
  if (first == kEmptyText || second == kEmptyText) return first == kEmptyText ? second : first;
  const bool is_star = is(first, Kind::kRepeat) && word(first, 1) == 0 && word(first, 2) == kUnbounded;
  if (is_star && head(second) == first) return second;
  return intern(Kind::kThen, std::array{first, second}, can_end(first) && can_end(second));
}

// Sequences are lists that share their tails, so a state is a stack, and a step costs the same however deep that is.
Expr Automaton::then(Expr first, Expr second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (second == kEmptyText) return first;
  if (!is(first, Kind::kThen)) return link(first, second);
  std::vector<Expr> parts;
  for (; first != kEmptyText; first = tail(first)) parts.push_back(head(first));
  for (size_t at = parts.size(); at-- > 0;) second = link(parts[at], second);
  return second;
}

Expr Automaton::sequence(std::initializer_list<Expr> parts) {
  Expr rest = kEmptyText;
  for (auto part = std::rbegin(parts); part != std::rend(parts); ++part) rest = then(*part, rest);
  return rest;
}

// Sorted, with no repeats.
std::vector<Expr> Automaton::flattened(const std::vector<Expr>& parts, Kind kind, Expr neutral) {
  std::vector<Expr> flat;
  for (const Expr part : parts) {
    if (is(part, kind)) {
      const auto inner = operands(nodes_[part]);
      spend(std::ssize(inner) / 2);
      flat.insert(flat.end(), inner.begin(), inner.end());
    } else if (part != neutral) {
      flat.push_back(part);
    }
  }
  spend(std::ssize(parts) / 2);
  std::ranges::sort(flat);
  flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
  return flat;
}

Expr Automaton::plain_either(const std::vector<Expr>& options) {
  const std::vector<Expr> flat = flattened(options, Kind::kEither, kNothing);
  if (flat.size() <= 1) return flat.empty() ? kNothing : flat.front();
  if (std::ranges::binary_search(flat, kAnyText)) return kAnyText;
  return intern(Kind::kEither, flat, std::ranges::any_of(flat, [&](Expr option) { return can_end(option); }));
}

// Options that start alike are joined, or the readings of an ambiguous text would double at each level of nesting.
Expr Automaton::either(const std::vector<Expr>& options) {
  std::vector<Expr> flat = flattened(options, Kind::kEither, kNothing);
  if (flat.size() <= 1) return flat.empty() ? kNothing : flat.front();
  if (std::ranges::binary_search(flat, kAnyText)) return kAnyText;
  std::ranges::sort(flat, {}, [&](Expr option) { return head(option); });
  std::vector<Expr> joined;
  for (size_t first = 0, end = 0; first < flat.size(); first = end) {
    while (end < flat.size() && head(flat[end]) == head(flat[first])) ++end;
    std::vector<Expr> tails;
    for (size_t at = first; at < end && end > first + 1; ++at) tails.push_back(tail(flat[at]));
    joined.push_back(tails.empty() ? flat[first] : link(head(flat[first]), plain_either(tails)));
  }
  return plain_either(joined);
}

Expr Automaton::both(const std::vector<Expr>& conditions) {
  const std::vector<Expr> flat = flattened(conditions, Kind::kBoth, kAnyText);
  if (flat.size() <= 1 || flat.front() == kNothing) return flat.empty() ? kAnyText : flat.front();
  const bool all_can_end = std::ranges::all_of(flat, [&](Expr condition) { return can_end(condition); });
  if (flat.front() == kEmptyText) return all_can_end ? kEmptyText : kNothing;
  return intern(Kind::kBoth, flat, all_can_end);
}

Expr Automaton::except(Expr excluded) {
  if (excluded == kNothing || excluded == kAnyText) return excluded == kNothing ? kAnyText : kNothing;
  if (is(excluded, Kind::kExcept)) return word(excluded, 0);
  return intern(Kind::kExcept, std::array{excluded}, !can_end(excluded));
}

Expr Automaton::repeat(Expr part, uint32_t min, uint32_t max) {
  if (min > max || (part == kNothing && min > 0)) return kNothing;
  if (max == 0 || part == kNothing || part == kEmptyText) return kEmptyText;
  if (min == 1 && max == 1) return part;
  if (can_end(part)) min = 0;
  return intern(Kind::kRepeat, std::array{part, min, max}, min == 0);
}

Expr Automaton::not_empty(Expr part) {
  if (!can_end(part) || part == kEmptyText) return part == kEmptyText ? kNothing : part;
  return intern(Kind::kNotEmpty, std::array{part}, false);
}

uint32_t Automaton::add_rule(Rule rule) {
  rules_.push_back(std::move(rule));
  return static_cast<uint32_t>(rules_.size() - 1);
}

Expr Automaton::call(uint32_t rule, const std::vector<uint32_t>& arguments, bool can_be_empty) {
  std::vector<uint32_t> words = arguments;
  words.push_back(rule);
  return intern(Kind::kCall, words, can_be_empty);
}

}  // namespace coppice::grammar
