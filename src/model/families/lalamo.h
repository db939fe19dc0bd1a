#pragma once

#include "model/family.h"

namespace coppice {

// Whether this config.json was written by any version of lalamo, the converter behind Mirai's checkpoints.
bool is_lalamo_config(const Json& config);

// For a language model, or for a DFlash drafter with any Weaver. A source is a vector, or a matrix that may be several
// tensors in the file. Where attention is gated, the slices take the gates to follow their heads' queries, though the
// file has them last. Weaver's norms have biases, which are to be folded into those of the next matrices.
ImportPlan plan_lalamo_import(const Json& config, std::string_view origin);

}  // namespace coppice
