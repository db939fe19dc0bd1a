#pragma once

#include "backend/device.h"
#include "model/model_info.h"
#include "vision/picture_layout.h"

namespace coppice {

// A vision tower's packed file. It holds no weights: a pass loads a layer at a time. Threads may share one.
class Tower {
 public:
  // Without `keeps_page_cache` it is read from the disk for each picture.
  Tower(const std::filesystem::path& path, bool keeps_page_cache);

  const PackedFile& file() const { return file_; }
  const TowerSpec& spec() const { return spec_; }
  const ModelSpec& stack() const { return stack_; }
  // As PictureRows has them, for a model with this many pairs in its first RoPE.
  std::vector<int> text_axes(size_t pairs) const;
  // The most that a pass over such a picture holds on the device.
  uint64_t pass_bytes(const DeviceInfo& device, const PictureLayout& layout) const;

 private:
  PackedFile file_;
  TowerSpec spec_;
  ModelSpec stack_;
};

}  // namespace coppice
