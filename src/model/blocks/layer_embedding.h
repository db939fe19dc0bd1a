#pragma once

#include "model/blocks/pass_rows.h"

namespace coppice {

// Per-layer embeddings, as in Gemma 4 E2B and E4B: each layer has a small input of its own for every token, and ends
// with a block that adds it to the residual. Their table is half of such a model, and a token needs one row of it, so
// it stays in the file.
class LayerEmbedding {
 public:
  LayerEmbedding(Backend& backend, const ModelSpec& model, LayerRange layers, const PackedFile& file,
                 WeightLoader& weights);

  // Fills `inputs`, [its layers][rows][ModelSpec::layer_embedding], from the table and from the tokens' main
  // embeddings.
  void make_inputs(const PassRows& rows, DevicePtr<const float> embedded, GrowingArray<float>& inputs,
                   Activations& scratch) const;
  // residual = (residual + post_norm(out(gelu(gate residual) * input))) * the layer's scale
  void finish_layer(int layer, const PassRows& rows, DevicePtr<const float> inputs, DevicePtr<float> residual,
                    Activations& scratch) const;

 private:
  struct Block {
    Matrix in;  // Of the main embedding.
    Matrix gate;
    Matrix out;
    DevicePtr<const float> post_norm;
    DevicePtr<const float> scale;
  };

  std::vector<float> read_table_rows(const PassRows& rows) const;  // Laid out as the inputs are.

  Backend& backend_;
  const ModelSpec& model_;
  LayerRange layers_;
  int size_;  // Of one layer's input.
  std::shared_ptr<const File> file_;
  PackedEntry table_;
  MatrixLayout table_layout_;
  DevicePtr<const float> norm_;
  std::vector<Block> blocks_;
};

}  // namespace coppice
