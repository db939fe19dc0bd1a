#pragma once

#include "store/import/stored_tensor.h"

namespace coppice {

// Rearranges the bytes of StoredTensor::ranges_to_read into the tensor's own rows, one after another, and MXFP4 with
// its scales apart into GGUF's blocks.
void gather_own_rows(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes);

}  // namespace coppice
