#include "decode/drafters/token_recycling.h"

#include "base/hash.h"

namespace coppice {
namespace {

constexpr size_t kRecyclingEntries = 1 << 15;

// Calls visit(order - 1, key) for the text's last token, and for its last two.
template <class Visit>
void for_each_key(std::span<const TokenId> text, const Visit& visit) {
  uint64_t key = 0;
  for (size_t i = 0; i < std::min<size_t>(2, text.size()); ++i) {
    key = hash_append(key, text[text.size() - 1 - i]);
    visit(i, key);
  }
}

}  // namespace

TokenRecycling::TokenRecycling() : table_(std::make_shared<std::vector<Entry>>(kRecyclingEntries)) {}

void TokenRecycling::propose(const DraftPoint& point, const Sampler& sampler, Candidates& candidates) {
  for_each_key(point.text, [&](size_t order, uint64_t key) {
    const Entry& entry = (*table_)[key % kRecyclingEntries];
    if (entry.key != key) return;
    Ranking noisy;
    for (const auto [token, logit] : entry.successors.tokens()) {
      noisy.offer(token, logit + sampler.noise(point.depth, token));
    }
    noisy.normalize();
    for (const auto [token, score] : noisy.tokens()) {
      if (Candidate* candidate = candidates.entry(token)) candidate->recycled[order] = std::exp(score);
    }
  });
}

void TokenRecycling::observe(std::span<const TokenId> text, const Ranking& likeliest) {
  for_each_key(text, [&](size_t /*order*/, uint64_t key) { (*table_)[key % kRecyclingEntries] = {key, likeliest}; });
}

void TokenRecycling::forget() { std::ranges::fill(*table_, Entry{}); }

}  // namespace coppice
