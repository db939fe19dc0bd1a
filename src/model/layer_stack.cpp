#include "model/layer_stack.h"

#include "model/blocks/attention.h"

namespace coppice {

LayerStack::LayerStack(Backend& backend, PagePool& pages, const ModelSpec& spec, WeightLoader& weights,
                       std::string_view prefix)
    : stage_({.backend = backend, .pages = pages, .model = spec, .layer = 0, .weights = weights, .prefix = prefix},
             spec.all_layers().end),
      norm_(weights.vector(std::string(prefix) + "norm", spec.width)),
      epsilon_(spec.norm_epsilon),
      rows_(backend, spec) {}

Sequence LayerStack::new_sequence() const {
  Sequence::States states;
  stage_.add_states(states);
  return Sequence(std::move(states));
}

WeightTraffic LayerStack::traffic(uint64_t bytes) const {
  WeightTraffic traffic;
  stage_.add_expert_traffic(traffic);
  traffic.shared = bytes - traffic.all_experts;
  return traffic;
}

void LayerStack::forward(std::span<const PassItem> trees, DevicePtr<float> rows, std::span<const int> sources) {
  rows_.lay_out(trees);
  for (int i = 0; i < stage_.layers().end; ++i) {
    stage_.run_layer(i, rows_, sources.empty() ? i : sources[i], rows);
  }
  stage_.backend().end_pass();
}

void LayerStack::read(std::span<const PassItem> prompts, DevicePtr<float> rows) {
  rows_.lay_out(prompts);
  const int last = stage_.layers().end - 1;
  for (int i = 0; i < last; ++i) stage_.run_layer(i, rows_, i, rows);
  store(last, rows, false);
  rows_.keep_prompts();
}

void LayerStack::inject(std::span<const PassItem> prompts, DevicePtr<float> rows) {
  rows_.lay_out(prompts);
  for (int i = 0; i < stage_.layers().end; ++i) store(i, rows, true);
  rows_.keep_prompts();
}

void LayerStack::store(int layer, DevicePtr<float> rows, bool normalized) {
  const auto& mixer = static_cast<const AttentionMixer&>(stage_.mixer(layer));
  for (int first = 0; first < rows_.count(); first += rows_.chunk_rows()) {
    mixer.store(rows_.chunk(first, rows, layer), stage_.scratch(), normalized);
  }
}

}  // namespace coppice
