#pragma once

#include "base/function_ref.h"
#include "model/blocks/carried_state.h"

namespace coppice {

// What a causal convolution remembers: its last few inputs, and the inputs of the tree being checked.
class ConvolutionState final : public MixerState {
 public:
  ConvolutionState(Backend& backend, PagePool& pool, int channels, int taps);

  static size_t bytes(size_t channels, int taps) { return (taps - 1) * channels * sizeof(float); }

  // Fills in the history and the inputs, and has `run` queue the convolution of the segment. A prompt's inputs go in
  // `spare`.
  void convolve(Convolution convolution, const Segment& segment, GrowingArray<float>& spare,
                FunctionRef<void(const Convolution&)> run);

  void advance(Advances& advances) override { advances.add(backend_, step(history_.commit(), node_inputs_.data())); }
  void keep_prompt(int /*length*/) override { history_.keep_prompt(); }
  bool can_truncate(int length) const override { return length == 0; }
  void truncate(int /*length*/) override { history_.clear(); }
  std::unique_ptr<MixerState> snapshot() const override;
  void list_pages(int /*length*/, StatePages& pages) override { history_.list_page(pages); }
  void share_with(ConvolutionState& other) const { history_.share_with(other.history_); }

 private:
  HistoryStep step(CarriedState::Move move, DevicePtr<const float> inputs) const {
    return {static_cast<int>(channels_), taps_ - 1, move.from.as<const float>(), move.to.as<float>(), inputs};
  }

  Backend& backend_;
  PagePool& pool_;
  size_t channels_;
  int taps_;
  CarriedState history_;
  GrowingArray<float> node_inputs_;
};

// The rows of a segment as a backend counts them. Each chunk of a prompt starts afresh, from the state the last left.
inline NodeRows node_rows(const Chunk& chunk, const Segment& segment) {
  return {segment.rows, segment.is_prompt ? 0 : segment.first_node, chunk.places + segment.first_row};
}

class ConvolutionMixer final : public Mixer {
 public:
  ConvolutionMixer(const BlockParts& parts, const ConvolutionSpec& spec);

  std::unique_ptr<MixerState> new_state() const override;
  static size_t state_bytes(const ConvolutionSpec& spec, int width);  // At most.
  void forward(const Chunk& chunk, Activations& scratch) const override;

 private:
  int taps_;
  Matrix in_;
  DevicePtr<const float> weights_;
  DevicePtr<const float> bias_;
  Matrix out_;
};

}  // namespace coppice
