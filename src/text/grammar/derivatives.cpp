// The part of Automaton that matches text.

#include <algorithm>
#include <queue>

#include "text/grammar/automaton.h"

namespace coppice::grammar {
namespace {

constexpr int kDeepestExpression = 400;  // Well within a stack of 512 KiB.
constexpr int kLongestSearch = 512;      // States to try before trusting that an intersection has a string.
constexpr size_t kMostLeads = 32;

void check_depth(int depth) {
  if (depth > kDeepestExpression) throw Automaton::OutOfWork();
}

}  // namespace

Expr Automaton::expand(Expr call) {
  if (nodes_[call].expansion == kUnknown) {
    const auto words = std::span(words_).subspan(nodes_[call].first_word, nodes_[call].word_count);
    const std::vector<uint32_t> arguments(words.begin(), words.end() - 1);
    const Expr expansion = rules_[words.back()](arguments);
    nodes_[call].expansion = expansion;
  }
  return nodes_[call].expansion;
}

uint32_t Automaton::partition_of(Expr expr, int depth) {
  if (nodes_[expr].partition != kUnknown) return nodes_[expr].partition;
  check_depth(depth);
  std::bitset<256> starts(1);
  const auto add = [&](Expr part) {
    spend(1);
    const uint32_t id = partition_of(part, depth + 1);
    starts |= partitions_[id].starts;
  };
  if (is(expr, Kind::kRange)) {
    starts.set(word(expr, 0)).set((word(expr, 1) + 1) % 256);
  } else if (is(expr, Kind::kCall)) {
    add(expand(expr));
  } else if (is(expr, Kind::kThen)) {
    for (Expr rest = expr; rest != kEmptyText; rest = can_end(head(rest)) ? tail(rest) : kEmptyText) add(head(rest));
  } else {
    for (size_t i = 0; i < operands(nodes_[expr]).size(); ++i) add(word(expr, i));
  }
  const auto [entry, is_new] = partition_ids_.try_emplace(starts, partitions_.size());
  if (is_new) {
    work_left_ -= 16;
    Partition& partition = partitions_.emplace_back();
    partition.starts = starts;
    for (int byte = 0; byte < 256; ++byte) {
      if (starts[byte]) partition.cuts.push_back(byte);
      partition.of[byte] = partition.cuts.size() - 1;
    }
  }
  return nodes_[expr].partition = entry->second;
}

std::span<const uint8_t> Automaton::cuts(Expr state) {
  const uint32_t id = partition_of(state, 0);
  return partitions_[id].cuts;
}

Expr Automaton::derive(Expr expr, uint8_t byte, int depth) {
  if (expr == kNothing || expr == kEmptyText) return kNothing;
  if (is(expr, Kind::kRange)) return byte >= word(expr, 0) && byte <= word(expr, 1) ? kEmptyText : kNothing;
  check_depth(depth);
  const uint32_t partition = partition_of(expr, depth);
  if (nodes_[expr].steps == kUnknown) {
    if (bytes() > most_bytes_) throw OutOfWork();
    steps_.resize(steps_.size() + partitions_[partition].cuts.size(), kUnknown);
    nodes_[expr].steps = static_cast<uint32_t>(steps_.size() - partitions_[partition].cuts.size());
  }
  const size_t place = nodes_[expr].steps + partitions_[partition].of[byte];
  if (steps_[place] == kUnknown) {
    const Expr derivative = derive_afresh(expr, byte, depth + 1);
    steps_[place] = derivative;
  }
  return steps_[place];
}

Expr Automaton::derive_afresh(Expr expr, uint8_t byte, int depth) {
  spend(1 + std::ssize(operands(nodes_[expr])) / 4);
  const Kind kind = nodes_[expr].kind;
  if (kind == Kind::kCall) return derive(expand(expr), byte, depth);
  if (kind == Kind::kNotEmpty) return derive(word(expr, 0), byte, depth);
  if (kind == Kind::kExcept) return except(derive(word(expr, 0), byte, depth));
  if (kind == Kind::kRepeat) {
    const Expr begun = derive(word(expr, 0), byte, depth);
    if (begun == kNothing) return kNothing;
    const uint32_t max = word(expr, 2);
    return then(begun, repeat(word(expr, 0), std::max(word(expr, 1), 1U) - 1, max == kUnbounded ? max : max - 1));
  }
  if (kind == Kind::kThen && !can_end(head(expr))) return then(derive(head(expr), byte, depth), tail(expr));

  std::vector<Expr> parts;
  if (kind == Kind::kThen) {
    for (Expr rest = expr; rest != kEmptyText; rest = can_end(head(rest)) ? tail(rest) : kEmptyText) {
      spend(1);
      parts.push_back(then(derive(head(rest), byte, depth), tail(rest)));
    }
    return either(parts);
  }
  for (size_t i = 0; i < nodes_[expr].word_count; ++i) {
    const Expr part = derive(word(expr, i), byte, depth);
    if (part == kNothing && kind == Kind::kBoth) return kNothing;
    if (part != kNothing) parts.push_back(part);
  }
  return kind == Kind::kBoth ? both(parts) : either(parts);
}

Expr Automaton::work_out_next(Expr state, uint8_t byte) {
  const Expr derivative = derive(state, byte, 0);
  return is_live(derivative, 0) ? derivative : kNothing;
}

Expr Automaton::next(Expr state, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size() && state != kNothing; ++at) state = next(state, bytes[at]);
  return state;
}

bool Automaton::is_live(Expr expr, int depth) {
  if (nodes_[expr].life != Life::kUnknown) return nodes_[expr].life == Life::kLive;
  check_depth(depth);
  if (is(expr, Kind::kBoth) || is(expr, Kind::kExcept)) {
    search_for_an_end(expr);
  } else if (is(expr, Kind::kThen)) {
    std::vector<Expr> links;
    Expr rest = expr;
    for (; is(rest, Kind::kThen) && nodes_[rest].life == Life::kUnknown; rest = tail(rest)) links.push_back(rest);
    bool live = is_live(rest, depth + 1);
    for (size_t at = links.size(); at-- > 0;) {
      live = live && is_live(head(links[at]), depth + 1);
      nodes_[links[at]].life = live ? Life::kLive : Life::kDead;
    }
  } else {
    const bool live = std::ranges::any_of(operands_of(expr), [&](Expr part) { return is_live(part, depth + 1); });
    nodes_[expr].life = live ? Life::kLive : Life::kDead;
  }
  return nodes_[expr].life == Life::kLive;
}

// An intersection may have no string although each of its parts has, and a reply that entered it could never end.
void Automaton::search_for_an_end(Expr start) {
  std::unordered_map<Expr, Expr> came_from = {{start, kNothing}};
  std::priority_queue<std::pair<int64_t, Expr>> nearest;
  nearest.emplace(0, start);
  for (int tried = 0; !nearest.empty(); ++tried) {
    const Expr state = nearest.top().second;
    nearest.pop();
    bool has_end = tried == kLongestSearch;
    for (const uint8_t byte : cuts(state)) {
      if (has_end) break;
      spend(1);
      const Expr following = derive(state, byte, 0);
      has_end = nodes_[following].life == Life::kLive;
      if (nodes_[following].life == Life::kUnknown && came_from.emplace(following, state).second) {
        nearest.emplace(-static_cast<int64_t>(nodes_[following].distance), following);
      }
    }
    if (!has_end) continue;
    for (Expr step = state; step != kNothing; step = came_from[step]) nodes_[step].life = Life::kLive;
    return;
  }
  for (const auto& entry : came_from) nodes_[entry.first].life = Life::kDead;
}

std::vector<Expr> Automaton::leads(Expr state) const {
  std::vector<Expr> found;
  std::vector<Expr> open = {state};
  for (size_t at = 0; at < open.size() && found.size() < kMostLeads && open.size() < 8 * kMostLeads; ++at) {
    const Expr expr = open[at];
    if (nodes_[expr].life != Life::kLive) continue;
    if (is(expr, Kind::kThen)) {
      open.push_back(head(expr));
    } else if (is(expr, Kind::kEither)) {
      for (const Expr option : operands(nodes_[expr])) {
        if (!is(head(option), Kind::kRange)) open.push_back(option);
      }
    } else if (!is(expr, Kind::kRange)) {
      found.push_back(expr);
    }
  }
  return found;
}

}  // namespace coppice::grammar
