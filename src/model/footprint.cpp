#include "model/footprint.h"

#include <algorithm>

#include "model/blocks/attention.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/routed.h"
#include "model/blocks/short_convolution.h"

namespace coppice {
namespace {

// A GrowingArray may be an eighth larger than was asked.
uint64_t array_bytes(uint64_t floats) { return floats * sizeof(float) * 9 / 8; }

// For each row of a chunk, the widths of those Activations that are made a chunk at a time.
struct ChunkWidths {
  uint64_t projected = 0;
  uint64_t mixed = 0;
  uint64_t keys_and_values = 0;
  uint64_t gates = 0;      // With the step sizes.
  uint64_t convolved = 0;  // With their inputs.
  uint64_t router_logits = 0;

  uint64_t total() const { return projected + mixed + keys_and_values + gates + convolved + router_logits; }

  void widen_for(const LayerSpec& layer, int width) {
    const auto widen = [](uint64_t& size, int needed) { size = std::max<uint64_t>(size, needed); };
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
      widen(projected, (attention->gated ? 2 : 1) * attention->heads * attention->head_dim);
      widen(mixed, attention->heads * attention->head_dim);
      widen(keys_and_values, 2 * attention->kv_heads * attention->head_dim);
    } else if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
      widen(projected, net->channels());
      widen(mixed, net->value_width());
      widen(gates, net->value_width() + 2 * net->shape.value_heads);
      widen(convolved, 2 * net->channels());
    } else {
      widen(projected, 3 * width);
      widen(mixed, width);
      widen(convolved, width);
    }
    widen(projected, std::max(layer.dense.width, width));
    widen(router_logits, layer.routed.experts);
  }
};

}  // namespace

Footprint::Footprint(const DeviceInfo& device, const ModelSpec& spec, KvType kv_type, std::optional<LayerRange> layers)
    : device_(device),
      spec_(spec),
      range_(layers.value_or(spec.all_layers())),
      layers_(std::span(spec.layers).subspan(range_.first, range_.size())),
      kv_type_(kv_type) {}

uint64_t Footprint::state_bytes(int tokens) const {
  uint64_t total = 0;
  for (const LayerSpec& layer :
       layers_.first(spec_.is_encoder ? std::min<size_t>(layers_.size(), 1) : layers_.size())) {
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
      total += AttentionMixer::state_bytes(device_, *attention, kv_type_, tokens);
    } else if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
      total += DeltaNetMixer::state_bytes(device_, *net);
    } else {
      total += ConvolutionMixer::state_bytes(std::get<ConvolutionSpec>(layer.mixer), spec_.width);
    }
  }
  return total;
}

uint64_t Footprint::chunk_bytes() const {
  ChunkWidths widths;
  uint64_t active = 0;
  for (const LayerSpec& layer : layers_) {
    widths.widen_for(layer, spec_.width);
    active = std::max<uint64_t>(active, layer.routed.active);
  }
  uint64_t floats = device_.chunk_rows * widths.total() + RoutedBranch::kMostRowsApart * active * spec_.width;
  floats += static_cast<uint64_t>(device_.chunk_rows) * spec_.layer_embedding;
  if (spec_.norms == NormKind::kLayer) floats += static_cast<uint64_t>(device_.chunk_rows) * spec_.width;
  if (std::ranges::any_of(layers_, &LayerSpec::clipped)) floats += widths.projected * 2 * device_.chunk_rows;
  return array_bytes(floats);
}

uint64_t Footprint::row_bytes(size_t tapped) const {
  uint64_t floats = 0;
  for (const LayerSpec& layer : layers_) {
    const bool dense_apart = layer.dense.width > 0 && (layer.routed.experts > 0 || layer.post_norms || layer.scaled);
    const int copies = 1 + (dense_apart ? 1 : 0) + (layer.routed.experts == 0 ? 0 : device_.unified ? 1 : 2);
    floats = std::max<uint64_t>(floats, copies * spec_.width + 2 * layer.routed.active + 1);
  }
  for (const auto& frequencies : spec_.ropes) floats += 2 * frequencies.size();
  floats += 2 * layers_.size() * spec_.layer_embedding;  // They are gathered on the host first.
  for (int layer = range_.first; layer < range_.end; ++layer) {
    if (!spec_.shares_kv_of(layer)) continue;
    // Shared keys and values are kept as projected, and their pages outlast a sliding window.
    const auto& attention = std::get<AttentionSpec>(spec_.layers[layer].mixer);
    floats += uint64_t{3} * attention.kv_heads * attention.head_dim;
  }
  return array_bytes(floats + tapped * spec_.width) + 2 * (sizeof(RowPlace) + sizeof(TokenId));
}

uint64_t Footprint::logit_bytes() const { return array_bytes(spec_.vocab); }

uint64_t drafter_state_bytes(const DeviceInfo& device, const DrafterSpec& spec, int tokens) {
  // Saving the state copies its last page.
  const uint64_t own = Footprint(device, spec.stack, KvType::kF16).state_bytes(tokens + kPageSlots);
  return own + (spec.weaver ? Footprint(device, spec.weaver->stack, KvType::kF16).state_bytes(2 * kPageSlots) : 0);
}

}  // namespace coppice
