#include "model/layer_stack.h"

#include "model/blocks/attention.h"

namespace coppice {

LayerStack::LayerStack(Backend& backend, PagePool& pages, const ModelSpec& spec, WeightLoader& weights,
                       std::string_view prefix)
    : norm_(weights.vector(std::string(prefix) + "norm", spec.width)),
      epsilon_(spec.norm_epsilon),
      rows_(backend, spec) {
  layers_.reserve(spec.layers.size());
  for (int i = 0; i < std::ssize(spec.layers); ++i) {
    layers_.emplace_back(BlockParts{
        .backend = backend, .pages = pages, .model = spec, .layer = i, .weights = weights, .prefix = prefix});
  }
}

WeightTraffic LayerStack::traffic(uint64_t bytes) const {
  WeightTraffic traffic = expert_traffic_of(layers_);
  traffic.shared = bytes - traffic.all_experts;
  return traffic;
}

void LayerStack::forward(std::span<const PassItem> trees, DevicePtr<float> rows, std::span<const int> sources) {
  rows_.lay_out(trees);
  for (int i = 0; i < std::ssize(layers_); ++i) {
    layers_[i].forward(rows_, sources.empty() ? i : sources[i], rows, scratch_);
  }
}

void LayerStack::read(std::span<const PassItem> prompts, DevicePtr<float> rows) {
  rows_.lay_out(prompts);
  const int last = static_cast<int>(layers_.size()) - 1;
  for (int i = 0; i < last; ++i) layers_[i].forward(rows_, i, rows, scratch_);
  store(last, rows, false);
  rows_.keep_prompts();
}

void LayerStack::inject(std::span<const PassItem> prompts, DevicePtr<float> rows) {
  rows_.lay_out(prompts);
  for (int i = 0; i < std::ssize(layers_); ++i) store(i, rows, true);
  rows_.keep_prompts();
}

void LayerStack::store(int layer, DevicePtr<float> rows, bool normalized) {
  const auto& mixer = static_cast<const AttentionMixer&>(layers_[layer].mixer());
  for (int first = 0; first < rows_.count(); first += rows_.chunk_rows()) {
    mixer.store(rows_.chunk(first, rows, layer), scratch_, normalized);
  }
}

}  // namespace coppice
