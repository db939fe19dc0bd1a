#pragma once

#include "backend/backend.h"
#include "vision/tower.h"

namespace coppice {

// The end of a tower: it turns each square of patches into a row for the model, [tokens][out_width]. It spoils
// `patches`.
std::vector<float> merge_patches(const Tower& tower, Backend& backend, DevicePtr<float> patches, int tokens);

}  // namespace coppice
