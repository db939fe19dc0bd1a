#pragma once

#include <string>

#include "backend/growing_array.h"
#include "model/model_spec.h"
#include "model/weights.h"

namespace coppice {

// The norm that rows go through before a block's matrices.
class Norm {
 public:
  Norm() = default;
  Norm(Backend& backend, WeightLoader& weights, const std::string& name, int width, NormKind kind, float epsilon);
  Norm(Backend& backend, WeightLoader& weights, const std::string& name, const ModelSpec& model)
      : Norm(backend, weights, name, model.width, model.norms, model.norm_epsilon) {}

  DevicePtr<const float> weights() const { return weights_; }
  // Replaces the rows by their norm.
  void apply(DevicePtr<float> rows, int count) const;
  // What the matrices are to take, which may lie in `spare`. With `again`, these rows have been given here before.
  Input input(DevicePtr<float> rows, int count, GrowingArray<float>& spare, bool again = false) const;

 private:
  Backend* backend_ = nullptr;
  int width_ = 0;
  NormKind kind_ = NormKind::kRms;
  float epsilon_ = 0;
  DevicePtr<const float> weights_;
  DevicePtr<const float> bias_;
};

}  // namespace coppice
