#pragma once

#include "decode/candidates.h"
#include "decode/sampler.h"

namespace coppice {

// A place in the draft tree: the accepted text, followed by the `depth` drafted tokens that lead there.
struct DraftPoint {
  std::span<const TokenId> text;
  int depth;
};

// A source of drafts that is cheap enough to ask at every node.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // The accepted text is now `text`, of which the first `kept` tokens are as before.
  virtual void follow(std::span<const TokenId> /*text*/, size_t /*kept*/) {}
  virtual void propose(const DraftPoint& point, const Sampler& sampler, Candidates& candidates) = 0;
  // The target's few likeliest tokens after a text, accepted or not.
  virtual void observe(std::span<const TokenId> /*text*/, const Ranking& /*likeliest*/) {}
  // Drops what `observe` taught.
  virtual void forget() {}
};

}  // namespace coppice
