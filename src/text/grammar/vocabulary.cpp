#include "text/grammar/vocabulary.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace coppice::grammar {
namespace {

constexpr size_t kLongestToken = 4096;  // Bytes. A longer one is never allowed.
constexpr int kFarthestReach = 32;
constexpr size_t kMostReachStates = 1024;
constexpr int64_t kTrieNodesPerStep = 16;

using ByteRange = std::pair<uint8_t, uint8_t>;
constexpr ByteRange kPlainAscii[] = {{' ', '!'}, {'#', '&'}, {'(', ';'}, {'=', 'Z'}, {']', 'z'}, {'|', '~'}};
constexpr ByteRange kTrailing = {0x80, 0xBF};
// The forms of UTF-8: the first byte, the second, and how many trailing bytes follow those.
constexpr std::tuple<ByteRange, ByteRange, int> kLongerCharacters[] = {
    {{0xC2, 0xDF}, kTrailing, 0},    {{0xE0, 0xE0}, {0xA0, 0xBF}, 1}, {{0xE1, 0xEC}, kTrailing, 1},
    {{0xED, 0xED}, {0x80, 0x9F}, 1}, {{0xEE, 0xEF}, kTrailing, 1},    {{0xF0, 0xF0}, {0x90, 0xBF}, 2},
    {{0xF1, 0xF3}, kTrailing, 2},    {{0xF4, 0xF4}, {0x80, 0x8F}, 2}};

// 0 unless they are all plain.
int plain_characters_in(std::string_view piece) {
  int count = 0;
  for (size_t at = 0; at < piece.size(); ++count) {
    const Character character = character_at(piece, at);
    const auto holds = [&](ByteRange range) {
      return character.code_point >= range.first && character.code_point <= range.second;
    };
    if (character.code_point < 0x80 && std::ranges::none_of(kPlainAscii, holds)) return 0;
    at += character.size;
  }
  return count;
}

// Replaces `states` with those after any byte of the range, and says whether all of those bytes are allowed.
bool step_over(Automaton& automaton, std::vector<Expr>& states, ByteRange range) {
  std::vector<Expr> following;
  for (const Expr state : states) {
    following.push_back(automaton.next(state, range.first));
    for (const uint8_t cut : automaton.cuts(state)) {
      if (following.back() == kNothing) return false;
      if (cut > range.first && cut <= range.second) following.push_back(automaton.next(state, cut));
    }
    if (following.back() == kNothing) return false;
  }
  automaton.spend(std::ssize(following) / 4);
  std::ranges::sort(following);
  states.assign(following.begin(), std::unique(following.begin(), following.end()));
  return true;
}

int plain_reach(Automaton& automaton, Expr start) {
  std::unordered_set<Expr> seen = {start};
  std::vector<Expr> frontier = {start};
  for (int length = 0; length < kFarthestReach && !frontier.empty(); ++length) {
    std::vector<Expr> fresh;
    const auto follow = [&](ByteRange first, const ByteRange* second, int trailing) {
      std::vector<Expr> states = frontier;
      bool allowed =
          step_over(automaton, states, first) && (second == nullptr || step_over(automaton, states, *second));
      for (int i = 0; i < trailing; ++i) allowed = allowed && step_over(automaton, states, kTrailing);
      std::ranges::copy_if(states, std::back_inserter(fresh), [&](Expr state) { return seen.insert(state).second; });
      return allowed && seen.size() <= kMostReachStates;
    };
    for (const ByteRange& range : kPlainAscii) {
      if (!follow(range, nullptr, 0)) return length;
    }
    for (const auto& [first, second, trailing] : kLongerCharacters) {
      if (!follow(first, &second, trailing)) return length;
    }
    frontier = std::move(fresh);
  }
  return kFarthestReach;
}

// The one byte that may follow, or -1.
int only_next_byte(Automaton& automaton, Expr state) {
  if (automaton.can_end(state)) return -1;
  int only = -1;
  const std::span<const uint8_t> cuts = automaton.cuts(state);
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (automaton.next(state, cuts[i]) == kNothing) continue;
    if (only >= 0 || (i + 1 < cuts.size() ? cuts[i + 1] : 256) > cuts[i] + 1) return -1;
    only = cuts[i];
  }
  return only;
}

void set_token_bit(std::vector<uint32_t>& mask, TokenId token) { mask[token / 32] |= 1U << token % 32; }

}  // namespace

Vocabulary::Vocabulary(std::span<const std::string_view> pieces, std::vector<TokenId> stop_ids)
    : offsets_(1), stop_ids_(std::move(stop_ids)) {
  std::erase_if(stop_ids_, [&](TokenId token) { return token < 0 || token >= std::ssize(pieces); });
  std::array<std::vector<TokenId>, 3> members;
  for (TokenId token = 0; token < std::ssize(pieces); ++token) {
    const bool is_shown = !pieces[token].empty() && pieces[token].size() <= kLongestToken && !is_stop(token);
    if (is_shown) text_ += pieces[token];
    offsets_.push_back(static_cast<uint32_t>(text_.size()));
    if (!is_shown) continue;
    const int length = plain_characters_in(pieces[token]);
    members[length == 0 || length > slices_[1].longest ? 2 : length > slices_[0].longest ? 1 : 0].push_back(token);
    deepest_ = std::max(deepest_, pieces[token].size());
  }
  for (size_t i = 0; i < slices_.size(); ++i) build(slices_[i], std::move(members[i]));
}

void Vocabulary::build(Slice& slice, std::vector<TokenId> tokens) {
  slice.mask.resize(ceil_div<size_t>(offsets_.size() - 1, 32));
  std::ranges::sort(tokens, {}, [&](TokenId token) { return std::pair(piece(token), token); });
  std::vector<size_t> path;
  const auto close_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) slice.trie[path.back()].end = static_cast<uint32_t>(slice.trie.size());
  };
  std::string_view last;
  for (const TokenId token : tokens) {
    const std::string_view text = piece(token);
    close_to(std::min<size_t>(std::ranges::mismatch(text, last).in1 - text.begin(), text.size() - 1));
    while (path.size() < text.size()) {
      slice.trie.push_back({0, -1, static_cast<uint16_t>(path.size()), static_cast<uint8_t>(text[path.size()])});
      path.push_back(slice.trie.size() - 1);
    }
    slice.trie.back().token = token;
    set_token_bit(slice.mask, token);
    last = text;
  }
  close_to(0);
  slice.trie.shrink_to_fit();
}

std::string_view Vocabulary::piece(TokenId token) const {
  if (token < 0 || token + 1 >= std::ssize(offsets_)) return {};
  return std::string_view(text_).substr(offsets_[token], offsets_[token + 1] - offsets_[token]);
}

bool Vocabulary::is_stop(TokenId token) const { return std::ranges::count(stop_ids_, token) > 0; }

// Returns whether they are all allowed.
bool Vocabulary::add_allowed(const Slice& slice, Automaton& automaton, Expr state, std::vector<uint32_t>& mask) const {
  constexpr int64_t kNodesAtOnce = 64 * kTrieNodesPerStep;
  std::vector<Expr> states(deepest_ + 1);
  states[0] = state;
  bool all = true;
  int64_t visited = 0;
  for (size_t at = 0; at < slice.trie.size();) {
    const TrieNode& node = slice.trie[at];
    const Expr following = states[node.depth + 1] = automaton.next(states[node.depth], node.byte);
    if (following != kNothing && node.token >= 0) set_token_bit(mask, node.token);
    all = all && following != kNothing;
    at = following == kNothing ? node.end : at + 1;
    if (++visited % kNodesAtOnce == 0) automaton.spend(kNodesAtOnce / kTrieNodesPerStep);
  }
  return all;
}

void Vocabulary::fill_mask(Automaton& automaton, Expr state, PlainReach& reach, std::vector<uint32_t>& mask) const {
  int farthest = 0;
  for (const Expr lead : automaton.leads(state)) {
    if (farthest == kFarthestReach) break;
    if (!reach.contains(lead)) reach.emplace(lead, plain_reach(automaton, lead));
    farthest = std::max(farthest, reach[lead]);
  }
  mask.assign(slices_[0].mask.size(), 0);
  automaton.spend(std::ssize(mask) / 256);
  bool all = automaton.can_end(state);
  for (const Slice& slice : slices_) {
    if (slice.longest > 0 && slice.longest <= farthest) {
      std::ranges::transform(mask, slice.mask, mask.begin(), std::bit_or());
    } else {
      all = add_allowed(slice, automaton, state, mask) && all;
    }
  }
  for (size_t i = 0; automaton.can_end(state) && i < stop_ids_.size(); ++i) set_token_bit(mask, stop_ids_[i]);
  if (all) mask.clear();
}

TokenConstraint::Forced Vocabulary::forced(Automaton& automaton, Expr state) const {
  TokenConstraint::Forced forced;
  std::array<std::pair<size_t, size_t>, 3> children;  // In each trie, of the forced text so far.
  for (size_t i = 0; i < slices_.size(); ++i) children[i] = {0, slices_[i].trie.size()};
  const auto has_children = [](const auto& range) { return range.first < range.second; };
  for (int byte = 0; std::ranges::any_of(children, has_children) && (byte = only_next_byte(automaton, state)) >= 0;) {
    state = automaton.next(state, byte);
    for (size_t i = 0; i < slices_.size(); ++i) {
      const std::vector<TrieNode>& trie = slices_[i].trie;
      const auto [first, end] = std::exchange(children[i], {});
      for (size_t at = first; at < end && trie[at].byte <= byte; at = trie[at].end) {
        if (trie[at].byte != byte) continue;
        children[i] = {at + 1, trie[at].end};
        if (trie[at].token >= 0) forced.token = trie[at].token;
      }
    }
  }
  forced.is_sure = forced.token >= 0;
  for (size_t i = 0; forced.is_sure && i < slices_.size(); ++i) {
    const std::vector<TrieNode>& trie = slices_[i].trie;
    for (size_t at = children[i].first; at < children[i].second; at = trie[at].end) {
      if (automaton.next(state, trie[at].byte) != kNothing) forced.is_sure = false;
    }
  }
  return forced;
}

}  // namespace coppice::grammar
