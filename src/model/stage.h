#pragma once

#include "model/blocks/layer.h"
#include "model/footprint.h"

namespace coppice {

// The bytes of weights that a pass reads.
struct WeightTraffic {
  uint64_t shared = 0;       // Whatever its rows.
  uint64_t row_experts = 0;  // The experts of one row.
  uint64_t all_experts = 0;
};

// A run of layers on one backend, with the scratch that they share. Layers keep their numbers in the model.
class Stage {
 public:
  // The layers from that of `parts` up to `end`.
  Stage(BlockParts parts, int end);

  Backend& backend() const { return backend_; }
  PagePool& pages() const { return pages_; }
  LayerRange layers() const { return range_; }
  const Footprint& footprint() const { return footprint_; }
  const Mixer& mixer(int layer) const { return layers_[layer - range_.first].mixer(); }
  Activations& scratch() { return scratch_; }

  void add_states(Sequence::States& states) const;  // For a new sequence.
  void add_expert_traffic(WeightTraffic& traffic) const;
  void override_routes(const RouteOverride& override);

  // Updates the residual, with each sequence's state of that index. Returns the bytes of the experts that it used.
  uint64_t run_layer(int layer, PassRows& rows, int state_index, DevicePtr<float> residual);

 private:
  Backend& backend_;
  PagePool& pages_;
  LayerRange range_;
  Footprint footprint_;
  std::vector<Layer> layers_;
  Activations scratch_;
};

}  // namespace coppice
