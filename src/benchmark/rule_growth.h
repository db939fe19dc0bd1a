#pragma once

#include "decode/batch_grower.h"

namespace coppice {

// A way to grow trees that does not depend on timing or on anything learnt, for comparisons. A node's reach is the
// product of the draft model's own probabilities, and no other drafter is asked.
struct TreeRule {
  int width = 0;  // The children that a node gets, and the nodes that a round expands. 1 makes chains.
  // Passes of the draft model, of which the first expands the root. With none, DFlash's marginals expand every node.
  int rounds = 0;
};

// A batch refuses it unless it has a fixed size and a draft model that suits the rule.
Growth growth_by(TreeRule rule);

}  // namespace coppice
