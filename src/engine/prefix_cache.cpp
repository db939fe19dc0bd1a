#include "engine/prefix_cache.h"

namespace coppice {

int PrefixCache::Entry::shared_with(std::span<const TokenId> text, const PictureKeys& keys) const {
  int shared = static_cast<int>(std::ranges::mismatch(tokens, text).in1 - tokens.begin());
  const auto [own, other] = std::ranges::mismatch(pictures, keys);
  if (own != pictures.end()) shared = std::min(shared, own->first);
  if (other != keys.end()) shared = std::min(shared, other->first);
  return shared;
}

PrefixCache::PictureKeys PrefixCache::keys_before(int length, std::span<const PictureRows> pictures) {
  PictureKeys keys;
  for (const PictureRows& picture : pictures) {
    if (picture.first < length) keys.emplace_back(picture.first, picture.identity);
  }
  return keys;
}

PrefixCache::Match PrefixCache::find(std::span<const TokenId> text, std::span<const PictureRows> pictures) {
  const PictureKeys keys = keys_before(static_cast<int>(text.size()), pictures);
  Match match;
  auto best = entries_.end();
  int length = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const int shared = entry->shared_with(text.first(text.size() - 1), keys);
    match.shared = std::max(match.shared, shared);
    if (shared <= length || !entry->state.can_truncate(shared)) continue;
    best = entry;
    length = shared;
  }
  if (best == entries_.end()) return match;
  // Sharing only a template's first words is no sign that a text will be wanted again.
  if (2 * length >= std::ssize(best->tokens)) entries_.splice(entries_.begin(), entries_, best);
  match.state.emplace(best->state.snapshot()).target.truncate(length);
  return match;
}

void PrefixCache::add(std::span<const TokenId> text, TextState state, std::span<const PictureRows> pictures) {
  const int length = state.target.length();
  if (length == 0) return;
  Entry added{{text.begin(), text.begin() + length}, keys_before(length, pictures), std::move(state)};
  const auto covers = [](const Entry& longer, const Entry& shorter) {
    const int size = static_cast<int>(shorter.tokens.size());
    return longer.shared_with(shorter.tokens, shorter.pictures) == size && longer.state.can_truncate(size);
  };
  entries_.remove_if([&](const Entry& entry) { return covers(added, entry); });
  if (std::ranges::any_of(entries_, [&](const Entry& entry) { return covers(entry, added); })) return;
  entries_.push_front(std::move(added));
  size_t tokens = 0;
  for (const Entry& entry : entries_) tokens += entry.tokens.size();
  for (; entries_.size() > kMostCachedTexts || tokens > most_tokens_; evict()) tokens -= entries_.back().tokens.size();
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

int PrefixCache::longest() const {
  size_t longest = 0;
  for (const Entry& entry : entries_) longest = std::max(longest, entry.tokens.size());
  return static_cast<int>(longest);
}

}  // namespace coppice
