#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/matrix.h"
#include "model/model_spec.h"

namespace coppice {

enum class TensorRole {
  kProjection,
  kVocabulary,  // The embedding table or the output head.
  kNorm,        // An f32 vector whose neutral value is 1.
  kBias,        // An f32 vector whose neutral value is 0.
};

struct TensorPlan {
  std::string source;  // Its name in the checkpoint.
  std::string name;    // Its name in the packed file.
  TensorRole role;
  int rows;  // 1 for a vector.
  int cols;
};

// How a Hugging Face checkpoint becomes a packed model.
struct ImportPlan {
  std::string family;
  ModelSpec spec;
  std::vector<TensorPlan> tensors;
  std::vector<std::string> redundant;  // Tensors a checkpoint may also hold, which carry nothing we need.
};

// Throws, naming `origin`, for an architecture or a feature that no family implements.
ImportPlan plan_import(const Json& config, std::string_view origin);

// How a tensor is stored in a model of the given width; nothing for a vector.
std::optional<MatrixLayout> stored_layout(const TensorPlan& tensor, Encoding quant);

}  // namespace coppice
