#include "model/stage.h"

namespace coppice {

Stage::Stage(BlockParts parts, int end)
    : backend_(parts.backend),
      pages_(parts.pages),
      range_{parts.layer, end},
      footprint_(backend_.device(), parts.model, parts.kv_type, range_) {
  layers_.reserve(range_.size());
  for (; parts.layer < end; ++parts.layer) layers_.emplace_back(parts);
}

void Stage::add_states(Sequence::States& states) const {
  for (const Layer& layer : layers_) states.push_back(layer.mixer().new_state());
}

void Stage::add_expert_traffic(WeightTraffic& traffic) const {
  for (const Layer& layer : layers_) {
    const FeedForward& block = layer.feed_forward();
    traffic.row_experts += block.expert_bytes() * block.spec().routed.active;
    traffic.all_experts += block.expert_bytes() * block.spec().routed.experts;
  }
}

void Stage::override_routes(const RouteOverride& override) {
  for (Layer& layer : layers_) layer.feed_forward().override_routes(override);
}

uint64_t Stage::run_layer(int layer, PassRows& rows, int state_index, DevicePtr<float> residual) {
  Layer* own = &layers_[layer - range_.first];
  return own->forward(rows, state_index, residual, scratch_, layer + 1 < range_.end ? own + 1 : nullptr);
}

}  // namespace coppice
