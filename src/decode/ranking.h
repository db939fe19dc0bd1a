#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "base/types.h"

namespace coppice {

struct ScoredToken {
  TokenId token;
  float score;
};

// The few best tokens of those offered, best first. Of equal scores, the one offered first wins.
class Ranking {
 public:
  static constexpr int kMaxSize = 8;

  Ranking() = default;
  explicit Ranking(int capacity) : capacity_(capacity) {}

  // A score must beat this to get in.
  float bar() const { return size_ < capacity_ ? -INFINITY : best_[size_ - 1].score; }
  std::span<const ScoredToken> tokens() const { return {best_.data(), static_cast<size_t>(size_)}; }

  void offer(TokenId token, float score) {
    if (!(score > bar())) return;
    size_ = std::min(size_ + 1, capacity_);
    int at = size_ - 1;
    for (; at > 0 && best_[at - 1].score < score; --at) best_[at] = best_[at - 1];
    best_[at] = {token, score};
  }

  // Shifts the scores so that they are log-probabilities among these tokens.
  void normalize();

 private:
  int capacity_ = kMaxSize;
  int size_ = 0;
  std::array<ScoredToken, kMaxSize> best_{};
};

// A drafter's logits for the few tokens that it takes seriously, in no order.
struct Shortlist {
  std::vector<TokenId> tokens;
  std::vector<float> logits;

  float logit_of(TokenId token) const { return logits[std::ranges::find(tokens, token) - tokens.begin()]; }
  float log_total() const;  // Taking it from a logit gives a log-probability among these tokens.
};

// Finds the high logits of a row without looking twice at most of it.
class LogitScan {
 public:
  // Returns the largest logit. `logits` must outlive the calls that follow.
  float start(std::span<const float> logits);

  // Calls visit(token, logit), in order of token, for each logit of at least bar(), which may rise as it goes.
  template <class Bar, class Visit>
  void above(const Bar& bar, const Visit& visit) const {
    for (size_t run = 0; run < peaks_.size(); ++run) {
      if (peaks_[run] < bar()) continue;
      for (size_t i = run * kRun; i < std::min(logits_.size(), (run + 1) * kRun); ++i) {
        if (logits_[i] >= bar()) visit(static_cast<TokenId>(i), logits_[i]);
      }
    }
  }

  Ranking best(int count) const;
  // A logit that at least `count` reach, and not very many more.
  float floor_of_best(size_t count);

 private:
  static constexpr size_t kRun = 64;
  std::span<const float> logits_;
  std::vector<float> peaks_;  // Of each run.
  std::vector<float> sorted_;
};

}  // namespace coppice
