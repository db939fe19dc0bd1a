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
  FeedForward& feed_forward() { return feed_forward_; }
  const FeedForward& feed_forward() const { return feed_forward_; }

  // Updates the residual, [rows][width]. Returns the bytes of the experts that the rows used. If the `next` layer
  // streams its experts, it is given an early look at the rows.
  uint64_t forward(PassRows& rows, int state_index, DevicePtr<float> residual, Activations& scratch,
                   Layer* next = nullptr);

 private:
  std::unique_ptr<Mixer> mixer_;
  FeedForward feed_forward_;
};

}  // namespace coppice
