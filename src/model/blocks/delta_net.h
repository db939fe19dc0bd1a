#pragma once

#include "model/blocks/carried_state.h"

namespace coppice {

// Gated DeltaNet. A tree pass only reads the committed state, and keeps each node's key, value and gates; a commit
// replays the accepted path from those.
class DeltaNetMixer final : public Mixer {
 public:
  DeltaNetMixer(const BlockParts& parts, const DeltaNetSpec& spec);

  std::unique_ptr<MixerState> new_state() const override;
  static size_t state_bytes(const DeviceInfo& device, const DeltaNetSpec& spec);  // At most.
  void forward(const Chunk& chunk, Activations& scratch) const override;

 private:
  class State;

  // Without its gates and its results.
  DeltaNet net(const NodeRows& rows, DevicePtr<const float> mixed, DevicePtr<const float> alphas,
               DevicePtr<const float> betas, CarriedState::Move move) const;

  DeltaNetSpec spec_;
  Matrix qkv_;
  Matrix gate_;
  Matrix alpha_;
  Matrix beta_;
  DevicePtr<const float> taps_;
  DevicePtr<const float> decay_;
  DevicePtr<const float> alpha_bias_;
  DevicePtr<const float> head_norm_;
  Matrix out_;
};

}  // namespace coppice
