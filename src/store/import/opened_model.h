#pragma once

#include "store/import/checkpoint.h"
#include "store/import/metadata.h"

namespace coppice {

struct OpenedModel {
  PlannedModel model;  // Its outline is complete, with the layouts that floats have at q4.
  Checkpoint checkpoint;
};

// These read and check all but the weights. A GGUF file is chosen if the user named one, or there are no safetensors.
std::optional<OpenedModel> open_gguf_if_chosen(Source& source);
OpenedModel open_safetensors_model(Source& source, PlannedModel model);

}  // namespace coppice
