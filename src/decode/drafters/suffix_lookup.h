#pragma once

#include <vector>

#include "decode/drafters/drafter.h"

namespace coppice {

// Proposes what followed earlier occurrences, in the prompt or the reply, of the text's last tokens.
class SuffixLookup final : public Drafter {
 public:
  SuffixLookup();

  void follow(std::span<const TokenId> text, size_t kept) override;
  void propose(const DraftPoint& point, const Sampler& sampler, Candidates& candidates) override;

 private:
  // Chains together, newest first, the positions whose preceding `order` tokens hash alike.
  struct Index {
    size_t order;
    std::vector<int> newest;    // By bucket; 0 for none.
    std::vector<int> previous;  // By position.
    std::vector<int> buckets;   // By position.
  };

  // Long orders find a long match among many short ones; short orders find anything at all.
  std::array<Index, 4> indexes_;
};

}  // namespace coppice
