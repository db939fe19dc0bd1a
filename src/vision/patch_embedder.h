#pragma once

#include "model/blocks/norm.h"
#include "vision/pixels.h"
#include "vision/tower.h"

namespace coppice {

// The start of a tower: it turns each patch of a tile into a row, and adds the patch's position.
class PatchEmbedder {
 public:
  PatchEmbedder(const Tower& tower, Backend& backend);

  // Of the tile at (top, left), in the order of grid_place.
  void embed(const Pixels& pixels, int top, int left, PictureSize tile, DevicePtr<float> out);

 private:
  void read_patch(const Pixels& pixels, int top, int left, float* out) const;
  void add_positions(PictureSize patches, int first, int count, DevicePtr<float> out);

  const TowerSpec& spec_;
  Backend& backend_;
  int width_;
  Weights weights_;
  Weights table_weights_;
  std::vector<Matrix> matrices_;
  Matrix positions_;
  Norm pixel_norm_;
  Norm patch_norm_;
  Norm position_norm_;
  std::array<std::array<float, 256>, Pixels::kChannels> levels_{};  // What each byte of each channel becomes.
  GrowingArray<float> values_;
  GrowingArray<TokenId> ids_;
  GrowingArray<float> looked_up_;
};

}  // namespace coppice
