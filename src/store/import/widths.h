#pragma once

#include "store/import/checkpoint.h"

namespace coppice {

struct WidthChoice {
  Encoding quant = Encoding::kQ4;                    // One that parse_quant knows.
  std::vector<std::optional<MatrixLayout>> layouts;  // For each of the plan's tensors.
  std::string note;                                  // What the user should know of the cost, if anything.
};

// Floats are quantised to `asked`, or to q4; those that were trained for Q4_0 then keep its levels, which a few rows
// are read to find out. A quantised checkpoint has a width of its own, which is the default and loses next to nothing:
// codes that fit an encoding move unchanged, and the rest are rounded to a wider one.
WidthChoice choose_widths(const ImportPlan& plan, const Checkpoint& checkpoint, std::optional<Encoding> asked);

// The note for a quantised checkpoint that is given another width than its own.
std::string describe_other_width(Encoding own, Encoding asked);

// Whether a matrix in this layout takes the source's own codes.
bool takes_codes(const MatrixLayout& layout, const SourceType& type);

}  // namespace coppice
