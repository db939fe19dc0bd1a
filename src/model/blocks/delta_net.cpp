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

  void advance(Advances& advances) override {
    const auto [from, to] = memory.commit();
    advances.add(mixer.backend_, mixer.net({}, mixed.data(), alphas.data(), betas.data(), {from, to}));
    convolution.advance(advances);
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

  void list_pages(int length, StatePages& pages) override {
    convolution.list_pages(length, pages);
    memory.list_page(pages);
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
  // A tree of half that many nodes keeps two rows for each.
  return 2 * carried + sizeof(float) * spec.channels() * TokenTree::kMaxNodes;
}

void DeltaNetMixer::forward(const Chunk& chunk, Activations& scratch) const {
  const size_t channels = spec_.channels();
  const size_t heads = spec_.shape.value_heads;
  const size_t value_width = spec_.value_width();
  const auto projected = scratch.projected.reserve(backend_, chunk.rows * std::max<size_t>(channels, model_.width));
  // A result that waits for its norm takes the place of those, once they have been convolved.
  const Projection output = output_projection(chunk, out_, scratch.projected);
  const bool is_alone = chunk.segments.size() == 1;
  const auto gates = scratch.gates.reserve(backend_, chunk.rows * value_width);
  auto alphas = scratch.step_sizes.reserve(backend_, 2 * heads * chunk.rows);
  auto betas = alphas + heads * chunk.rows;
  // A whole tree that is alone in its chunk has these made where they are kept.
  const Segment& first = chunk.segments.front();
  if (is_alone && !first.is_prompt && first.first_node == 0) {
    alphas = static_cast<State&>(*first.state).alphas.reserve(backend_, heads * chunk.rows);
    betas = static_cast<State&>(*first.state).betas.reserve(backend_, heads * chunk.rows);
  }
  const auto results = scratch.mixed.reserve(backend_, chunk.rows * value_width);
  backend_.project(input(chunk, scratch), std::array{Projection{&qkv_, projected}, Projection{&gate_, gates},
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
    DeltaNet call = net(rows, mixed, kept(state.alphas, alphas + row * heads), kept(state.betas, betas + row * heads),
                        state.memory.pass(segment));
    call.gates = gates + row * value_width;
    call.out = results + row * value_width;
    const Convolution convolution{.rows = rows,
                                  .channels = spec_.channels(),
                                  .taps = spec_.taps,
                                  .weights = taps_,
                                  .projected = projected + row * channels,
                                  .out = mixed + rows.first_node * channels};
    state.convolution.convolve(convolution, segment, scratch.convolution_inputs, [&](const Convolution& whole) {
      backend_.delta_block(whole, call, is_alone ? &output : nullptr);
    });
  }
  if (!is_alone) backend_.project({results, chunk.rows}, {&output, 1});
  finish_output(chunk, output);
}

DeltaNet DeltaNetMixer::net(const NodeRows& rows, DevicePtr<const float> mixed, DevicePtr<const float> alphas,
                            DevicePtr<const float> betas, CarriedState::Move move) const {
  return {.rows = rows,
          .shape = spec_.shape,
          .mixed = mixed,
          .alphas = alphas,
          .betas = betas,
          .decay = decay_,
          .alpha_bias = alpha_bias_,
          .state = move.from,
          .next_state = move.to,
          .norm = head_norm_,
          .epsilon = model_.norm_epsilon};
}

}  // namespace coppice
