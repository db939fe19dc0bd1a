#pragma once

#include "model/blocks/block.h"
#include "model/model_spec.h"
#include "model/weights.h"

namespace coppice {

class FeedForward {
 public:
  FeedForward(Backend& backend, const ModelSpec& model, const FeedForwardSpec& spec, WeightLoader& weights,
              const std::string& prefix);

  void forward(const Chunk& chunk, BlockScratch& scratch) const;

 private:
  Backend& backend_;
  float epsilon_;
  DevicePtr<const float> norm_;
  Matrix gate_;
  Matrix up_;
  Matrix down_;
};

}  // namespace coppice
