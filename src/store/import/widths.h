#pragma once

#include "store/import/checkpoint.h"

namespace coppice {

struct WidthChoice {
  Encoding quant = Encoding::kQ4;                    // q4, q8 or f16.
  std::vector<std::optional<MatrixLayout>> layouts;  // For each of the plan's tensors.
  std::string note;                                  // What the user should know of the cost, if anything.
};

// Floats are quantised to `asked`, or to q4. A quantised checkpoint has a width of its own, which is the default and
// loses next to nothing: codes that fit an encoding move unchanged, and the rest become q8.
WidthChoice choose_widths(const ImportPlan& plan, const Checkpoint& checkpoint, std::optional<Encoding> asked);

// Whether a matrix in this layout takes the source's own codes.
bool takes_codes(const MatrixLayout& layout);

}  // namespace coppice
