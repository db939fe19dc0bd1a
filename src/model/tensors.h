#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/matrix.h"
#include "model/drafter_spec.h"
#include "model/embedder_spec.h"
#include "model/tower_spec.h"

namespace coppice {

// The table of per-layer embeddings, which is never loaded.
constexpr const char* kLayerEmbeddingEntry = "layer_embedding";

enum class TensorRole {
  kProjection,
  kSteering,    // A small matrix that decides routes or gates, and is kept at f16.
  kVocabulary,  // The embedding table or the output head.
  // The rest are stored as f32, row after row.
  kNorm,    // Its neutral value is 1.
  kBias,    // Its neutral value is 0.
  kTaps,    // A row for each channel, oldest input first.
  kDecay,   // Negative.
  kTokens,  // A list of token ids.
  kBound,   // Of a clipped matrix.
  kHost,    // A matrix that the host applies.
};

// A tensor of a packed model.
struct TensorSpec {
  std::string name;  // Such as "layers.3.ffn.experts.17.gate",
  std::string kind;  // which is a "ffn.experts.gate".
  TensorRole role;
  int rows;  // 1 for a vector.
  int cols;
  int layer = -1;
  int expert = -1;
  Encoding narrowest = Encoding::kQ4;  // That it is rounded to, whatever the width of its model.

  bool is_matrix() const { return role <= TensorRole::kVocabulary; }
  bool is_drafters() const { return name.starts_with(kDrafterPrefix); }
};

// Every tensor that the blocks will ask for, in file order. An expert's gate, up and down follow one another,
// and then any biases of theirs.
std::vector<TensorSpec> tensors_of(const ModelSpec& spec);
std::vector<TensorSpec> tensors_of(const DrafterSpec& spec);  // Its Weaver's come last.
std::vector<TensorSpec> tensors_of(const WeaverSpec& spec, int target_width);
std::vector<TensorSpec> tensors_of(const TowerSpec& tower, const ModelSpec& stack);
std::vector<TensorSpec> tensors_of(const EmbedderSpec& spec, int width);  // Beside its model's.

uint64_t parameter_count(const ModelSpec& spec);

// How a tensor of floats is stored in a model of the given width; nothing if it stays f32.
std::optional<MatrixLayout> stored_layout(const TensorSpec& tensor, Encoding quant);

}  // namespace coppice
