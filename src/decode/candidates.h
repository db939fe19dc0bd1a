#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/types.h"

namespace coppice {

// The costliest source that has spoken at a node.
enum class Heard : uint8_t { kCheapDrafters, kMarginal, kModel };

// What the draft model, or a marginal, makes of a token.
struct ModelOpinion {
  float noisy = 0;     // Its probability among the few best, with the target's noise.
  float plain = 0;     // Its probability in the whole shortlist, without.
  bool first = false;  // Whether it is what the draft model would have sampled.
};

// A token that may follow a node, with each source's evidence for it. A source that did not propose it leaves zeros.
struct Candidate {
  TokenId token = 0;

  ModelOpinion model{};

  int match_length = 0;   // Of the longest earlier suffix that this token followed.
  int match_count = 0;    // Earlier suffixes that it followed.
  float match_share = 0;  // Their part of all matches, with long ones weighing more.

  std::array<float, 2> recycled{};  // The target's probability when last it saw the same one, and two, tokens.

  bool forced = false;           // It starts the text that a grammar demands,
  bool forced_for_sure = false;  // and no other token could reach further.

  float probability = 0;  // That the target picks it: the EdgeModel's verdict on all of the above.
  int node = -1;          // In the draft tree, once it has one.
};

class Candidates {
 public:
  // The entry for a token, made if need be. Null when full.
  Candidate* entry(TokenId token) {
    for (Candidate& candidate : all()) {
      if (candidate.token == token) return &candidate;
    }
    if (size_ == items_.size()) return nullptr;
    items_[size_] = {.token = token};
    return &items_[size_++];
  }

  template <class Predicate>
  void remove_if(const Predicate& predicate) {
    size_ = std::remove_if(items_.begin(), items_.begin() + size_, predicate) - items_.begin();
  }

  std::span<Candidate> all() { return {items_.data(), size_}; }
  std::span<const Candidate> all() const { return {items_.data(), size_}; }

  // A blank one if there is none.
  Candidate likeliest() const {
    return size_ == 0 ? Candidate{.token = -1} : *std::ranges::max_element(all(), {}, &Candidate::probability);
  }

  static constexpr size_t kCapacity = 24;

 private:
  std::array<Candidate, kCapacity> items_{};
  size_t size_ = 0;
};

}  // namespace coppice
