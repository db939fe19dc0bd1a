#pragma once

#include "model/stage.h"

namespace coppice {

// A drafter's stage of attention layers, and its final norm, with no embedding and no head. Rows are [rows][width], in
// the order of the items, and no token is looked at. The spec and the pages must outlive it.
class LayerStack {
 public:
  LayerStack(Backend& backend, PagePool& pages, const ModelSpec& spec, WeightLoader& weights, std::string_view prefix);

  Sequence new_sequence() const;
  // Of a pass that could read `bytes` in all, these layers' weights among them.
  WeightTraffic traffic(uint64_t bytes) const;

  // Turns the rows of trees into their results, before the final norm.
  // With cross-attention the sequences are the target's, and `sources` says which of its layers each of these reads.
  void forward(std::span<const PassItem> trees, DevicePtr<float> rows, std::span<const int> sources = {});
  Input normalized(DevicePtr<const float> results, int rows) const { return {results, rows, norm_, epsilon_}; }
  // Appends prompts to their sequences. It spoils the rows, and stops at the last layer's keys and values.
  void read(std::span<const PassItem> prompts, DevicePtr<float> rows);
  // The same, but every layer makes its keys and values from the rows as they are.
  void inject(std::span<const PassItem> prompts, DevicePtr<float> rows);

 private:
  void store(int layer, DevicePtr<float> rows, bool normalized);

  Stage stage_;
  DevicePtr<const float> norm_;
  float epsilon_;
  PassRows rows_;
};

}  // namespace coppice
