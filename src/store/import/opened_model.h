#pragma once

#include "store/import/checkpoint.h"
#include "store/import/metadata.h"

namespace coppice {

struct OpenedModel {
  PlannedModel model;  // Its outline is complete, with the layouts that floats have at q4.
  Checkpoint checkpoint;
};

// Reads and checks all but the weights: of the source's safetensors checkpoint, else of its GGUF model.
OpenedModel open_model(Source& source);

}  // namespace coppice
