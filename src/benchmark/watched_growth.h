#pragma once

#include "decode/batch_grower.h"

namespace coppice {

using OutcomeWatcher = std::function<void(const Candidates& candidates, bool with_model, TokenId picked)>;

// The usual growth, which also shows each verified node's candidates and the target's pick.
Growth watched_growth(OutcomeWatcher watcher);

}  // namespace coppice
