#pragma once

#include <functional>
#include <vector>

#include "base/types.h"
#include "format/packed_file.h"
#include "format/packed_writer.h"
#include "model/model_spec.h"

namespace coppice {

// Writes the tensors of a q4 model from a wider copy of it. The samples go through one layer at a time, and each of its
// matrices is rounded so as to change its results on them as little as it can.
//
// The writer's first entries are those of tensors_of(spec). `on_progress` is called often with the share of the work
// that is done, and may throw to cancel.
void write_calibrated_tensors(const PackedFile& wide, const ModelSpec& spec,
                              const std::vector<std::vector<TokenId>>& samples, PackedWriter& writer,
                              const std::function<void(double)>& on_progress);

}  // namespace coppice
