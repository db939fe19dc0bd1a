#include "model/blocks/norm.h"

namespace coppice {

Norm::Norm(Backend& backend, WeightLoader& weights, const std::string& name, int width, NormKind kind, float epsilon)
    : backend_(&backend),
      width_(width),
      kind_(kind),
      epsilon_(epsilon),
      weights_(weights.vector(name, width)),
      bias_(kind == NormKind::kRms ? DevicePtr<const float>{} : weights.vector(name + ".bias", width)) {}

void Norm::apply(DevicePtr<float> rows, int count) const {
  if (kind_ == NormKind::kRms) return backend_->sum_rows({{rows, count, weights_, epsilon_}, width_, rows, false});
  backend_->map_rows({rows, count, width_, rows, epsilon_, weights_, bias_});
}

Input Norm::input(DevicePtr<float> rows, int count, GrowingArray<float>& spare, bool again) const {
  if (kind_ == NormKind::kRms) return {rows, count, weights_, epsilon_};
  if (kind_ == NormKind::kLayerInPlace) {
    if (!again) apply(rows, count);
    return {rows, count};
  }
  const auto normed = spare.reserve(*backend_, static_cast<size_t>(count) * width_);
  backend_->map_rows({rows, count, width_, normed, epsilon_, weights_, bias_});
  return {normed, count};
}

}  // namespace coppice
