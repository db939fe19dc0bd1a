#include "decode/drafters/suffix_lookup.h"

#include <utility>

#include "base/hash.h"

namespace coppice {
namespace {

constexpr int kSuffixBuckets = 1 << 15;
constexpr int kVisitsPerIndex = 16;
constexpr int kLongestMatch = 64;
constexpr int kLookupProposals = 4;

int suffix_bucket(std::span<const TokenId> suffix) {
  uint64_t hash = 0;
  for (const TokenId token : suffix) hash = hash_append(hash, token);
  return static_cast<int>(hash % kSuffixBuckets);
}

// How many tokens before `position` equal the text's last ones.
int match_length(std::span<const TokenId> text, int position) {
  int length = 0;
  while (length < std::min(position, kLongestMatch) && text[position - 1 - length] == text[text.size() - 1 - length]) {
    ++length;
  }
  return length;
}

}  // namespace

SuffixLookup::SuffixLookup() {
  size_t order = 8;
  for (Index& index : indexes_) {
    index = {order, std::vector<int>(kSuffixBuckets), {}, {}};
    order /= 2;
  }
}

void SuffixLookup::follow(std::span<const TokenId> text, size_t kept) {
  for (Index& index : indexes_) {
    for (; index.previous.size() > kept; index.previous.pop_back(), index.buckets.pop_back()) {
      if (index.buckets.back() >= 0) index.newest[index.buckets.back()] = index.previous.back();
    }
    for (size_t position = index.previous.size(); position < text.size(); ++position) {
      const int bucket = position < index.order ? -1 : suffix_bucket(text.first(position).last(index.order));
      index.buckets.push_back(bucket);
      index.previous.push_back(bucket < 0 ? 0 : std::exchange(index.newest[bucket], static_cast<int>(position)));
    }
  }
}

void SuffixLookup::propose(const DraftPoint& point, const Sampler& /*sampler*/, Candidates& candidates) {
  Candidates found;
  float total = 0;
  int taken_from = kLongestMatch + 1;  // Matches this long were the previous index's to count.
  for (const Index& index : indexes_) {
    if (point.text.size() < index.order) continue;
    int position = index.newest[suffix_bucket(point.text.last(index.order))];
    for (int visits = 0; position != 0 && visits < kVisitsPerIndex; position = index.previous[position], ++visits) {
      const int length = match_length(point.text, position);
      if (length < static_cast<int>(index.order) || length >= taken_from) continue;
      // Of two equal matches the newer is likelier to repeat.
      const float weight = static_cast<float>(length * length) / static_cast<float>(4 + visits);
      total += weight;
      if (Candidate* candidate = found.entry(point.text[position])) {
        candidate->match_length = std::max(candidate->match_length, length);
        candidate->match_count += 1;
        candidate->match_share += weight;
      }
    }
    taken_from = static_cast<int>(index.order);
  }

  Ranking best(kLookupProposals);
  for (const Candidate& match : found.all()) best.offer(match.token, match.match_share);
  for (const ScoredToken& chosen : best.tokens()) {
    const Candidate& match = *found.entry(chosen.token);
    if (Candidate* candidate = candidates.entry(chosen.token)) {
      candidate->match_length = match.match_length;
      candidate->match_count = match.match_count;
      candidate->match_share = match.match_share / total;
    }
  }
}

}  // namespace coppice
