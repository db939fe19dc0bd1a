#pragma once

#include "decode/sampling.h"

namespace coppice {

// DRY ("don't repeat yourself") penalises a token that would extend a repeat. If the last n tokens occurred before, the
// token that followed them then loses multiplier * base^(n - allowed_length), once n reaches the allowed length. No
// repeat reaches back over a sequence breaker, and a token that holds one is never penalised.
//
// Returns what each penalised token loses after `text`, in order of token.
std::vector<ScoredToken> dry_penalties(const Sampling& sampling, std::span<const TokenId> text);

}  // namespace coppice
