#pragma once

#include <span>

#include "base/types.h"

namespace coppice {

// Which tokens may come next in one reply. Each question is about the accepted tokens followed by some drafted ones.
//
// The engine's thread serves every request, so a constraint does only a small, fixed amount of work there for each
// step. Past that, drafts are refused and masks are not ready, until another thread has called `prepare`.
class TokenConstraint {
 public:
  struct Forced {
    TokenId token = -1;    // The longest that starts the text which must follow, if any must.
    bool is_sure = false;  // No other token could reach further.
  };

  virtual ~TokenConstraint() = default;

  virtual void accept(TokenId token) = 0;
  // Whether no more text can follow the accepted tokens.
  virtual bool is_over() const = 0;

  virtual bool allows(std::span<const TokenId> drafted, TokenId token) = 0;
  virtual Forced forced(std::span<const TokenId> drafted) = 0;

  // Whether `mask` would return at once.
  virtual bool is_ready(std::span<const TokenId> drafted) = 0;
  // A bit for each token, or nothing if all are allowed. Valid until the next call.
  virtual std::span<const uint32_t> mask(std::span<const TokenId> drafted) = 0;
  // Makes the mask for the accepted tokens ready. Throws kInvalidArgument if the grammar asks too much work.
  virtual void prepare() = 0;
};

inline bool is_in_mask(std::span<const uint32_t> mask, TokenId token) {
  const size_t word = token / 32;
  return mask.empty() || (word < mask.size() && (mask[word] >> token % 32 & 1) != 0);
}

}  // namespace coppice
