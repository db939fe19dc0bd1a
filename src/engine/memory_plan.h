#pragma once

#include <span>

#include "model/model.h"

namespace coppice {

// Refuses, before anything is loaded, weights that cannot fit in `budget` bytes. No budget, 0, admits all.
void check_weights_fit(uint64_t weight_bytes, uint64_t budget);

// The window in tokens: `wanted`, or if that is 0 the longest that the target and the budget allow. The target is the
// first model. Throws if the window is too long for either.
int plan_context(std::span<const Model* const> models, int wanted, uint64_t budget);

}  // namespace coppice
