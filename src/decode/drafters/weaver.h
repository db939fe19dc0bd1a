#pragma once

#include "model/drafter_spec.h"
#include "model/layer_stack.h"
#include "model/model.h"

namespace coppice {

// A small causal transformer that sees a block of DFlash's results, and then the tokens on the way to a node. Its
// result, times the head's rows, corrects the marginal for that node's children.
class Weaver {
 public:
  Weaver(Model& target, WeightLoader& weights, const WeaverSpec& spec);

  Sequence new_sequence() const { return stack_.new_sequence(); }
  int prefix_rows() const { return spec_.depth + 1; }

  // Starts each sequence again with its prefix: the hidden state that gave the root, then DFlash's normalised results.
  void begin(std::span<Sequence* const> sequences, DevicePtr<const float> prefixes);
  // Gives a row for each node, to be multiplied by the head's.
  Input corrections(std::span<PassItem> trees);

 private:
  struct Inlet {
    DevicePtr<const float> norm;
    Matrix matrix;
  };

  Inlet load_inlet(WeightLoader& weights, const std::string& name) const;
  // A row for each of `depths_`.
  DevicePtr<float> let_in(const Inlet& inlet, DevicePtr<const float> values);

  Model& target_;
  Backend& backend_;
  const WeaverSpec& spec_;
  Inlet features_;
  Inlet tokens_;
  LayerStack stack_;
  Matrix out_;
  std::optional<Matrix> positions_;  // Learned ones: a column for each depth.

  std::vector<TokenId> ids_;
  std::vector<int> depths_;  // Of the nodes whose children the rows predict; -1 for the target's own hidden state.
  std::vector<float> one_hot_;
  GrowingArray<float> device_one_hot_;
  GrowingArray<float> wide_;  // Rows of the target's width.
  GrowingArray<float> rows_;
};

}  // namespace coppice
