#pragma once

#include "store/import/opened_model.h"

namespace coppice {

// The tower that config.json and the processor's settings describe. Throws kNotFound if there is none.
PlannedModel plan_tower(Source& source, Encoding quant);
// That tower, or if the source has no safetensors its mmproj file.
OpenedModel open_tower(Source& source, const ModelInfo& model);

}  // namespace coppice
