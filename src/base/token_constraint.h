#pragma once

#include <span>

#include "base/types.h"

namespace coppice {

// Which tokens may come next in one reply.
class TokenConstraint {
 public:
  // Valid until the next call.
  struct Next {
    std::span<const uint32_t> mask;  // A bit for each token. Empty if all are allowed.
    TokenId forced = -1;             // The longest token that starts the text which must follow, if any must.
    bool forced_for_sure = false;    // No other token could reach further.

    bool allows(TokenId token) const {
      const size_t word = token / 32;
      return mask.empty() || (word < mask.size() && (mask[word] >> token % 32 & 1) != 0);
    }
  };

  virtual ~TokenConstraint() = default;

  virtual void accept(TokenId token) = 0;
  // After the accepted tokens and then these.
  virtual Next after(std::span<const TokenId> drafted) = 0;
  // Whether no more text can follow the accepted tokens.
  virtual bool is_over() = 0;
};

}  // namespace coppice
