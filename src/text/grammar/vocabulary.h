#pragma once

#include <string>

#include "base/token_constraint.h"
#include "text/grammar/automaton.h"

namespace coppice::grammar {

// A model's tokens, arranged for finding those that a state allows. Immutable.
//
// Most tokens are plain: whole characters, with no quote, opening bracket, backslash or control character. Inside a
// string they are all allowed, so they are kept in tries of their own, which then need not be walked.
class Vocabulary {
 public:
  // Remembers for how many plain characters each expression surely goes on.
  using PlainReach = std::unordered_map<Expr, int>;

  // `pieces` has each token's text, which is empty for a token that shows nothing.
  Vocabulary(std::span<const std::string_view> pieces, std::vector<TokenId> stop_ids);

  std::string_view piece(TokenId token) const;
  bool is_stop(TokenId token) const;

  // Leaves `mask` empty if every token is allowed. One that shows nothing is allowed only then.
  void fill_mask(Automaton& automaton, Expr state, PlainReach& reach, std::vector<uint32_t>& mask) const;
  TokenConstraint::Forced forced(Automaton& automaton, Expr state) const;

 private:
  // In depth-first order. Tokens with the same text are siblings.
  struct TrieNode {
    uint32_t end;  // Of its subtree.
    TokenId token;
    uint16_t depth;
    uint8_t byte;
  };
  struct Slice {
    int longest = 0;  // In characters; 0 if its tokens are not plain.
    std::vector<TrieNode> trie{};
    std::vector<uint32_t> mask{};
  };

  void build(Slice& slice, std::vector<TokenId> tokens);
  bool add_allowed(const Slice& slice, Automaton& automaton, Expr state, std::vector<uint32_t>& mask) const;

  std::string text_;
  std::vector<uint32_t> offsets_;
  std::vector<TokenId> stop_ids_;
  std::array<Slice, 3> slices_ = {{{.longest = 10}, {.longest = 32}, {}}};
  size_t deepest_ = 0;
};

}  // namespace coppice::grammar
