#pragma once

#include <list>

#include "decode/decoder.h"
#include "plan/budget.h"

namespace coppice {

// The states of earlier texts, which share their pages of KV with each other and with the texts in progress.
class PrefixCache {
 public:
  explicit PrefixCache(int context) : most_tokens_(most_cached_tokens(context)) {}

  struct Match {
    std::optional<TextState> state;  // Of the longest start of the text that can be had, short of its last token.
    int shared = 0;  // How far an earlier text was the same. More than the state's length, if that cannot be rewound.
  };

  Match find(std::span<const TokenId> text, std::span<const PictureRows> pictures = {});
  // `state` is of some start of `text`.
  void add(std::span<const TokenId> text, TextState state, std::span<const PictureRows> pictures = {});
  // Drops the text that was used longest ago. False if there is none.
  bool evict();
  void clear() { entries_.clear(); }

  size_t size() const { return entries_.size(); }
  int longest() const;

 private:
  // All pictures have the same tokens, so they are told apart by where they start and by their identities.
  using PictureKeys = std::vector<std::pair<int, std::string>>;

  struct Entry {
    std::vector<TokenId> tokens;
    PictureKeys pictures;
    TextState state;

    int shared_with(std::span<const TokenId> text, const PictureKeys& keys) const;
  };

  static PictureKeys keys_before(int length, std::span<const PictureRows> pictures);

  size_t most_tokens_;
  std::list<Entry> entries_;  // The last used comes first.
};

}  // namespace coppice
