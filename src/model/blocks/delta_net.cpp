#include "model/blocks/delta_net.h"

#include "model/blocks/short_convolution.h"
#include "model/token_tree.h"

namespace coppice {

class DeltaNetMixer::State final : public MixerState {
 public:
  explicit State(const DeltaNetMixer& owner)
      : mixer(owner),
        convolution(owner.backend_, owner.pages_, owner.spec_.channels(), owner.spec_.taps),
        memory(owner.backend_, owner.pages_, owner.backend_.delta_state_bytes(owner.spec_.shape)) {}

  void commit(int length, std::span<const int> path) override { convolution.commit(length, path); }

  void advance(std::span<const int> path) override {
    const auto [from, to] = memory.commit();
    mixer.backend_.advance_delta_net(
        {{}, mixer.spec_.shape, mixed.data(), alphas.data(), betas.data(), mixer.decay_, mixer.alpha_bias_, from, to},
        path);
  }

  void keep_prompt(int length) override {
    convolution.keep_prompt(length);
    memory.keep_prompt();
  }

  bool can_truncate(int length) const override { return length == 0; }

  void truncate(int length) override {
    convolution.truncate(length);
    memory.clear();
  }

  std::unique_ptr<MixerState> snapshot() const override {
    auto copy = std::make_unique<State>(mixer);
    convolution.share_with(copy->convolution);
    memory.share_with(copy->memory);
    return copy;
  }

  const DeltaNetMixer& mixer;
  ConvolutionState convolution;
  CarriedState memory;
  // By node of the tree being checked.
  GrowingArray<float> mixed;
  GrowingArray<float> alphas;
  GrowingArray<float> betas;
};

DeltaNetMixer::DeltaNetMixer(const BlockParts& parts, const DeltaNetSpec& spec)
    : Mixer(parts),
      spec_(spec),
      qkv_(parts.matrix("delta.qkv", spec.channels(), model_.width)),
      gate_(parts.matrix("delta.gate", spec.value_width(), model_.width)),
      alpha_(parts.matrix("delta.alpha", spec.shape.value_heads, model_.width)),
      beta_(parts.matrix("delta.beta", spec.shape.value_heads, model_.width)),
      taps_(parts.weights.transposed(parts.name("delta.taps"), spec.channels(), spec.taps)),
      decay_(parts.vector("delta.decay", spec.shape.value_heads)),
      alpha_bias_(parts.vector("delta.alpha_bias", spec.shape.value_heads)),
      head_norm_(parts.vector("delta.head_norm", spec.shape.value_dim)),
      out_(parts.matrix("delta.out", model_.width, spec.value_width())) {}

std::unique_ptr<MixerState> DeltaNetMixer::new_state() const { return std::make_unique<State>(*this); }

size_t DeltaNetMixer::state_bytes(const DeviceInfo& device, const DeltaNetSpec& spec) {
  const size_t carried = device.delta_state_bytes(spec.shape) + ConvolutionState::bytes(spec.channels(), spec.taps);
  return 2 * carried + sizeof(float) * spec.channels() *
                           TokenTree::kMaxNodes;  // A tree of half that many nodes keeps two rows for each.
}

void DeltaNetMixer::forward(const Chunk& chunk, Activations& scratch) const {
  const size_t channels = spec_.channels();
  const size_t heads = spec_.shape.value_heads;
  const size_t value_width = spec_.value_width();
  const auto projected = scratch.projected.reserve(backend_, chunk.rows * channels);
  const auto gates = scratch.gates.reserve(backend_, chunk.rows * value_width);
  auto alphas = scratch.step_sizes.reserve(backend_, 2 * heads * chunk.rows);
  auto betas = alphas + heads * chunk.rows;
  // A whole tree that is alone in its chunk has these made where they are kept.
  const Segment& first = chunk.segments.front();
  if (chunk.segments.size() == 1 && !first.is_prompt && first.first_node == 0) {
    alphas = static_cast<State&>(*first.state).alphas.reserve(backend_, heads * chunk.rows);
    betas = static_cast<State&>(*first.state).betas.reserve(backend_, heads * chunk.rows);
  }
  const auto results = scratch.mixed.reserve(backend_, chunk.rows * value_width);
  backend_.project(input(chunk), std::array{Projection{&qkv_, projected}, Projection{&gate_, gates},
                                            Projection{&alpha_, alphas}, Projection{&beta_, betas}});

  for (const Segment& segment : chunk.segments) {
    auto& state = static_cast<State&>(*segment.state);
    const NodeRows rows = node_rows(chunk, segment);
    const size_t row = segment.first_row;
    const auto by_node = [&](GrowingArray<float>& array, size_t width) {
      return array.extend(backend_, rows.first_node * width, (rows.first_node + rows.count) * width);
    };
    const auto kept = [&](GrowingArray<float>& array, DevicePtr<float> values) {
      if (segment.is_prompt || values.address == array.data().address) return values;
      backend_.copy(values, rows.count * heads, by_node(array, heads) + rows.first_node * heads);
      return array.data();
    };
    const auto mixed = by_node(segment.is_prompt ? scratch.convolved : state.mixed, channels);
    state.convolution.convolve({rows,
                                spec_.channels(),
                                spec_.taps,
                                false,
                                taps_,
                                {},
                                projected + row * channels,
                                {},
                                {},
                                mixed + rows.first_node * channels},
                               segment, scratch.convolution_inputs);
    const auto [from, to] = state.memory.pass(segment);
    backend_.delta_net({rows, spec_.shape, mixed, kept(state.alphas, alphas + row * heads),
                        kept(state.betas, betas + row * heads), decay_, alpha_bias_, from, to,
                        gates + row * value_width, head_norm_, model_.norm_epsilon, results + row * value_width});
  }
  add_result(chunk, out_, results, scratch.projected);
}

}  // namespace coppice
