#include "model/blocks/short_convolution.h"

#include <numeric>

#include "model/token_tree.h"

namespace coppice {

ConvolutionState::ConvolutionState(Backend& backend, PagePool& pool, int channels, int taps)
    : backend_(backend),
      pool_(pool),
      channels_(channels),
      taps_(taps),
      history_(backend, pool, bytes(channels, taps)) {}

void ConvolutionState::convolve(Convolution convolution, const Segment& segment, GrowingArray<float>& spare,
                                FunctionRef<void(const Convolution&)> run) {
  const NodeRows& rows = convolution.rows;
  const CarriedState::Move move = history_.pass(segment);
  convolution.history = move.from.as<const float>();
  convolution.inputs = (segment.is_prompt ? spare : node_inputs_)
                           .extend(backend_, rows.first_node * channels_, (rows.first_node + rows.count) * channels_);
  run(convolution);
  if (!segment.is_prompt) return;
  std::array<int, kMaxTaps> last_rows{};
  const auto path = std::span(last_rows).first(std::min(rows.count, taps_ - 1));
  std::iota(path.begin(), path.end(), rows.count - static_cast<int>(path.size()));
  backend_.advance({}, std::array{step(move, convolution.inputs)}, path);
}

std::unique_ptr<MixerState> ConvolutionState::snapshot() const {
  auto copy = std::make_unique<ConvolutionState>(backend_, pool_, static_cast<int>(channels_), taps_);
  share_with(*copy);
  return copy;
}

ConvolutionMixer::ConvolutionMixer(const BlockParts& parts, const ConvolutionSpec& spec)
    : Mixer(parts),
      taps_(spec.taps),
      in_(parts.matrix("conv.in", 3 * model_.width, model_.width, spec.bias)),
      weights_(parts.weights.transposed(parts.name("conv.taps"), model_.width, spec.taps)),
      bias_(parts.vector("conv.taps.bias", model_.width, spec.bias)),
      out_(parts.matrix("conv.out", model_.width, model_.width, spec.bias)) {}

std::unique_ptr<MixerState> ConvolutionMixer::new_state() const {
  return std::make_unique<ConvolutionState>(backend_, pages_, model_.width, taps_);
}

size_t ConvolutionMixer::state_bytes(const ConvolutionSpec& spec, int width) {
  return 2 * ConvolutionState::bytes(width, spec.taps) + sizeof(float) * width * TokenTree::kMaxNodes;
}

void ConvolutionMixer::forward(const Chunk& chunk, Activations& scratch) const {
  const size_t width = model_.width;
  const auto projected = scratch.projected.reserve(backend_, 3 * width * chunk.rows);
  const auto mixed = scratch.mixed.reserve(backend_, width * chunk.rows);
  backend_.project(input(chunk, scratch), std::array{Projection{&in_, projected}});
  for (const Segment& segment : chunk.segments) {
    const size_t at = segment.first_row * width;
    const Convolution convolution{.rows = node_rows(chunk, segment),
                                  .channels = model_.width,
                                  .taps = taps_,
                                  .gated = true,
                                  .weights = weights_,
                                  .bias = bias_,
                                  .projected = projected + 3 * at,
                                  .out = mixed + at};
    static_cast<ConvolutionState&>(*segment.state)
        .convolve(convolution, segment, scratch.convolution_inputs,
                  [&](const Convolution& whole) { backend_.convolve(whole); });
  }
  add_result(chunk, out_, mixed, scratch.projected);
}

}  // namespace coppice
