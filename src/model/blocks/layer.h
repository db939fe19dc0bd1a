#pragma once

#include "model/blocks/feed_forward.h"
#include "model/blocks/pass_rows.h"

namespace coppice {

// A mixer and a feed-forward block. To run one alone, load its weights under the prefix "layers.N." and give each
// sequence just its state. That does not work in a model with linked layers.
class Layer {
 public:
  explicit Layer(const BlockParts& parts);

  const Mixer& mixer() const { return *mixer_; }
  const FeedForward& feed_forward() const { return feed_forward_; }

  // Updates the residual, [rows][width]. Returns the bytes of the experts that the rows used. If the `next` layer
  // streams its experts, it is given an early look at the rows.
  uint64_t forward(PassRows& rows, int state_index, DevicePtr<float> residual, BlockScratch& scratch,
                   Layer* next = nullptr);

 private:
  std::unique_ptr<Mixer> mixer_;
  FeedForward feed_forward_;
};

// The bytes of weights that a pass reads.
struct WeightTraffic {
  uint64_t shared = 0;       // Whatever its rows.
  uint64_t row_experts = 0;  // The experts of one row.
  uint64_t all_experts = 0;
};

Sequence new_sequence_for(std::span<const Layer> layers);
WeightTraffic expert_traffic_of(std::span<const Layer> layers);

}  // namespace coppice
