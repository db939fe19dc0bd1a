#pragma once

#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// A mixture of experts. All of a pass's rows go through it together, so that each expert is read once.
class RoutedBranch {
 public:
  // `norm` is the block's, unless the layer has branch norms.
  RoutedBranch(const BlockParts& parts, DevicePtr<const float> norm);

  void route(DevicePtr<const float> residual, int rows, GrowingArray<float>& spare);
  // Sets `out` to the weighted sum of the experts that the rows were routed to. Returns the bytes of those experts.
  uint64_t apply(DevicePtr<const float> residual, int rows, DevicePtr<float> out);

  uint64_t expert_bytes() const { return layout_.bytes; }

 private:
  Backend& backend_;
  const ModelSpec& model_;
  RoutedSpec spec_;
  DevicePtr<const float> router_norm_;
  DevicePtr<const float> norm_;
  Matrix router_;
  DevicePtr<const float> selection_bias_;
  DevicePtr<const float> expert_scales_;
  ExpertLayout layout_;
  std::vector<DevicePtr<const std::byte>> experts_;

  GrowingArray<Route> routes_;
  std::vector<bool> is_used_;
  std::vector<ExpertWeights> used_;
};

}  // namespace coppice
