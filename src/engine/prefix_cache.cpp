#include "engine/prefix_cache.h"

namespace coppice {
namespace {

int shared_length(std::span<const TokenId> one, std::span<const TokenId> other) {
  return static_cast<int>(std::ranges::mismatch(one, other).in1 - one.begin());
}

}  // namespace

PrefixCache::Match PrefixCache::find(std::span<const TokenId> text) {
  Match match;
  auto best = entries_.end();
  int length = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const int shared = shared_length(entry->tokens, text.first(text.size() - 1));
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

void PrefixCache::add(std::span<const TokenId> text, TextState state) {
  const int length = state.target.length();
  if (length == 0) return;
  Entry added{{text.begin(), text.begin() + length}, std::move(state)};
  const auto covers = [](const Entry& longer, const Entry& shorter) {
    const int size = static_cast<int>(shorter.tokens.size());
    return shared_length(longer.tokens, shorter.tokens) == size && longer.state.can_truncate(size);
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
