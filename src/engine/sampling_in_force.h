#pragma once

#include "decode/sampling.h"
#include "model/model_info.h"

namespace coppice {

// What was asked for, then the model's defaults. Where both are silent nothing is filtered or penalised, and the
// temperature is one at which small models neither ramble nor loop.
Sampling sampling_in_force(const SamplingOptions& asked, const ModelInfo& model, bool thinking);

}  // namespace coppice
