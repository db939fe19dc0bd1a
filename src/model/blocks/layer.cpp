#include "model/blocks/layer.h"

#include "model/blocks/attention.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/short_convolution.h"

namespace coppice {
namespace {

std::unique_ptr<Mixer> make_mixer(const BlockParts& parts) {
  const MixerSpec& spec = parts.spec().mixer;
  if (const auto* attention = std::get_if<AttentionSpec>(&spec))
    return std::make_unique<AttentionMixer>(parts, *attention);
  if (const auto* delta_net = std::get_if<DeltaNetSpec>(&spec))
    return std::make_unique<DeltaNetMixer>(parts, *delta_net);
  return std::make_unique<ConvolutionMixer>(parts, std::get<ConvolutionSpec>(spec));
}

}  // namespace

Layer::Layer(const BlockParts& parts) : mixer_(make_mixer(parts)), feed_forward_(parts) {}

uint64_t Layer::forward(PassRows& rows, int state_index, DevicePtr<float> residual, Activations& scratch, Layer* next) {
  const auto* attention = std::get_if<AttentionSpec>(&feed_forward_.spec().mixer);
  if (attention != nullptr && attention->kv_layer >= 0) state_index = attention->kv_layer;
  for (int first = 0; first < rows.count(); first += rows.chunk_rows()) {
    rows.check_cancelled();
    mixer_->forward(rows.chunk(first, residual, state_index), scratch);
  }
  return feed_forward_.forward(residual, rows, scratch, next == nullptr ? nullptr : &next->feed_forward_);
}

}  // namespace coppice
