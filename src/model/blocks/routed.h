#pragma once

#include <vector>

#include "model/blocks/block.h"

namespace coppice {

// A mixture of experts. All of a pass's rows go through it together, so that each expert is read once. The experts are
// either its own, or streamed through a cache.
class RoutedBranch {
 public:
  // Up to this many rows take streamed experts as they arrive, and keep each result apart until all can be summed in
  // order. More rows take the experts in order.
  static constexpr int kMostRowsApart = 32;

  // `norm` is the block's, unless the layer has branch norms.
  RoutedBranch(const BlockParts& parts, DevicePtr<const float> norm);

  void route(DevicePtr<const float> residual, int rows, Activations& scratch);
  // Starts fetching the experts of those routes.
  void request(int rows, bool is_prompt, Activations& scratch);
  // The same for the residual of the layer before, to guess what to fetch. Only if the experts stream.
  void route_early(DevicePtr<const float> residual, int rows, Activations& scratch);
  void request_early();
  // Sets `out` to the weighted sum of the experts that the rows were routed to. Returns the bytes of those experts.
  uint64_t apply(DevicePtr<const float> residual, int rows, DevicePtr<float> out, Activations& scratch,
                 FunctionRef<void()> checkpoint);

  void override_routes(RouteOverride override) { override_ = std::move(override); }

  bool streams() const { return cache_ != nullptr; }
  uint64_t expert_bytes() const { return layout_.bytes; }

 private:
  // Whether a missed expert may run on the host, so that all must have the same bits there as on the GPU.
  bool is_exact() const;
  void apply_on_host(const ExpertPass& pass, std::span<const ExpertWeights> experts, Activations& scratch) const;
  // If the experts stream, the routes also start on their way to the host.
  PendingView<Route> run_router(DevicePtr<const float> residual, int rows, GrowingArray<Route>& routes,
                                Activations& scratch) const;

  Backend& backend_;
  const ModelSpec& model_;
  RoutedSpec spec_;
  int layer_;
  DevicePtr<const float> router_norm_;
  DevicePtr<const float> norm_;
  Matrix router_;
  DevicePtr<const float> selection_bias_;
  DevicePtr<const float> expert_scales_;
  RouteOverride override_;
  ExpertLayout layout_;
  DevicePtr<const std::byte> first_expert_;  // The others follow it. Null if they stream.
  ExpertCache* cache_;
  int cache_layer_ = 0;

  PendingView<Route> viewed_routes_;
  PendingView<float> viewed_inputs_;
  std::span<const Route> requested_routes_;
  std::vector<Route> overridden_;
  std::vector<RowSum> sums_;
};

}  // namespace coppice
