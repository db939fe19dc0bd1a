#pragma once

#include "decode/drafters/draft_model.h"
#include "decode/drafters/translation.h"

namespace coppice {

// The most tokens that such a drafter holds for a text of that many of the target's. One that needs more is in a
// language that the drafter hardly knows, so it stands down.
constexpr int most_foreign_tokens(int tokens) { return tokens + tokens / 4 + 128; }

// A small model of another vocabulary. Its guesses are in the target's tokens, so they share the target's noise.
std::unique_ptr<DraftModel> make_foreign_draft_model(std::unique_ptr<DraftModel> small, Translation translation);

}  // namespace coppice
