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
  const bool open = attention != nullptr && rows.opens(*attention);
  for (int first = 0, stored = 0; first < rows.count(); first += rows.chunk_rows()) {
    rows.check_cancelled();
    // Rows that see into later chunks need those chunks' keys and values first.
    if (const int seen = open ? rows.end_of_sight(first) : 0; seen > first + rows.chunk_rows()) {
      for (stored = std::max(stored, first); stored < seen; stored += rows.chunk_rows()) {
        if (!attention->has_own_kv()) continue;
        static_cast<const AttentionMixer&>(*mixer_).store(rows.chunk(stored, residual, state_index), scratch, false);
      }
    }
    Chunk chunk = rows.chunk(first, residual, state_index, open);
    chunk.is_stored = first < stored;
    mixer_->forward(chunk, scratch);
  }
  return feed_forward_.forward(residual, rows, scratch, next == nullptr ? nullptr : &next->feed_forward_);
}

}  // namespace coppice
