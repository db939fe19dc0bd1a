#pragma once

#include <memory>
#include <vector>

#include "decode/drafters/drafter.h"

namespace coppice {

// Remembers the target's best tokens after each token and pair of tokens that it has been shown, in rejected branches
// too, and proposes them when those come again. Copies share what they remember.
class TokenRecycling final : public Drafter {
 public:
  TokenRecycling();

  void propose(const DraftPoint& point, const Sampler& sampler, Candidates& candidates) override;
  void observe(std::span<const TokenId> text, const Ranking& likeliest) override;
  void forget() override;

 private:
  struct Entry {
    uint64_t key = 0;
    Ranking successors;  // By logit, so that noise can be added.
  };

  std::shared_ptr<std::vector<Entry>> table_;  // A key replaces whatever shares its place.
};

}  // namespace coppice
