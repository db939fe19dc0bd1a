#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/types.h"

namespace coppice {

// A vocabulary's pieces, which must outlive it.
class Lexicon {
 public:
  struct Entry {
    std::string_view piece;
    bool is_special;
  };

  explicit Lexicon(std::vector<Entry> entries);

  int size() const { return static_cast<int>(entries_.size()); }
  const Entry& operator[](TokenId token) const { return entries_[token]; }
  // The longest plain token that the text starts with, or -1.
  TokenId longest_start_of(std::string_view text) const;
  TokenId special(std::string_view piece) const;  // Or -1.

 private:
  std::vector<Entry> entries_;
  std::vector<TokenId> sorted_;  // The plain ones.
  std::unordered_map<std::string_view, TokenId> specials_;
};

// How a target's tokens become those of a drafter with another vocabulary, by way of their text.
class Translation {
 public:
  using Encode = std::function<std::vector<TokenId>(std::string_view)>;  // The drafter's, for ASCII.

  Translation(Lexicon target, Lexicon own, Encode encode, std::span<const TokenId> target_stops);

  const Lexicon& target() const { return target_; }
  const Lexicon& own() const { return own_; }
  TokenId target_stop() const { return stops_.empty() ? -1 : stops_.front(); }

  // Appends the drafter's tokens that one more of the target's settles. What follows may still change how the end of a
  // text is spelled, so its last token and any white space stay in `pending`.
  void advance(TokenId token, std::string& pending, std::vector<TokenId>& settled) const;
  // The likeliest tokens for pending text, if the next starts a new token.
  std::vector<TokenId> spell_pending(const std::string& pending) const;
  // The first token of every text, which the drafter needs to have something to follow.
  TokenId opening() const { return opening_; }

  // About how often the target's next token goes on past this text, where that ends with one of the drafter's.
  float chance_to_go_on(std::string_view text) const;

 private:
  struct Spelled {
    TokenId token;
    size_t start;
  };

  std::vector<Spelled> spell(std::string_view text) const;
  std::vector<Spelled> spell_greedily(std::string_view text) const;
  TokenId own_special(TokenId token) const;

  Lexicon target_;
  Lexicon own_;
  Encode encode_;
  std::vector<TokenId> stops_;
  TokenId opening_;
  // By the start of some of the target's tokens that the drafter spells in several: how common those are.
  std::unordered_map<std::string_view, float> longer_tokens_;
};

}  // namespace coppice
