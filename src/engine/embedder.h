#pragma once

#include "engine/embedder_input.h"
#include "model/embedder_spec.h"
#include "model/model.h"

namespace coppice {

class Tokenizer;

// Runs an embedder or a reranker. A text's result does not depend on the others in its pass.
class Embedder {
 public:
  // The model must outlive it.
  Embedder(Model& model, const PackedFile& file, const EmbedderSpec& spec, const Tokenizer& tokenizer, int context);

  // Takes as many of the first inputs as make one pass, and appends for each its vector, or a reranker's one logit.
  void run_some(std::span<const EmbedderInput> inputs, const std::function<bool()>& cancelled,
                std::vector<std::vector<float>>& results);

 private:
  std::vector<float> run_long(const EmbedderInput& input, const PassOptions& options);
  void pool(std::span<const float> hidden, int first_row, int all_rows, std::vector<float>& pooled) const;
  std::vector<float> result_of(std::vector<float> pooled, std::span<const float> logits) const;

  Model& model_;
  Pooling pooling_;
  Scoring scoring_;
  int most_rows_;
  std::vector<float> classifier_;
  std::vector<float> pooler_;
  std::vector<float> pooler_bias_;
  float classifier_bias_ = 0;
  TokenId yes_ = 0;
  TokenId no_ = 0;
};

}  // namespace coppice
