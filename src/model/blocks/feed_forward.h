#pragma once

#include <optional>

#include "model/blocks/pass_rows.h"
#include "model/blocks/routed.h"

namespace coppice {

// The second half of a layer: a dense branch, a routed one, or the sum of both.
class FeedForward {
 public:
  explicit FeedForward(const BlockParts& parts);

  // Takes any number of rows. Returns the bytes of the experts that they used, or 0 if the backend cannot tell.
  uint64_t forward(DevicePtr<float> residual, const PassRows& pass, Activations& scratch, FeedForward* next);

  const LayerSpec& spec() const { return spec_; }
  uint64_t expert_bytes() const { return routed_ ? routed_->expert_bytes() : 0; }  // Of one expert.

  void override_routes(const RouteOverride& override) {
    if (routed_) routed_->override_routes(override);
  }

 private:
  // Makes the dense branch's hidden rows.
  void widen(const Input& input, DevicePtr<float> hidden, Activations& scratch) const;
  void run_dense(DevicePtr<float> residual, const PassRows& pass, Projection down, Activations& scratch) const;
  // Routes the rows and asks for their experts, and gives the backend the dense branch when it can best fill a wait.
  void start_branches(DevicePtr<const float> residual, const PassRows& pass, Activations& scratch, FeedForward* next,
                      FunctionRef<void()> dense_branch);

  Backend& backend_;
  const ModelSpec& model_;
  const LayerSpec& spec_;
  Norm norm_;
  Matrix gate_;
  Matrix up_;
  Matrix down_;
  Matrix share_;
  std::optional<RoutedBranch> routed_;
  DevicePtr<const float> dense_post_norm_;
  DevicePtr<const float> routed_post_norm_;
  DevicePtr<const float> post_norm_;
  DevicePtr<const float> layer_scale_;  // Null if a per-layer embedding's block follows, which then applies it.
  std::vector<Clip> clips_;             // Of the gate, up and down matrices, if they are clipped.
};

}  // namespace coppice
