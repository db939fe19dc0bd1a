#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/tensors.h"

namespace coppice {

// What an importer does to each value.
enum class Transform { kNone, kAddOne, kNegativeExp };

// Some rows of a checkpoint's tensor, which is read as a matrix as wide as the packed one.
struct SourceSlice {
  std::string tensor;           // As canonical_tensor_name gives it.
  std::vector<uint64_t> shape;  // Of the whole tensor. Sides of 1 may come and go.
  uint64_t first_row = 0;
};

struct TensorPlan : TensorSpec {
  std::vector<SourceSlice> sources;  // Where checkpoints keep it. Exactly one must be there.
  Transform transform = Transform::kNone;
};

// How a Hugging Face checkpoint becomes a packed model.
struct ImportPlan {
  std::string family;
  ModelSpec spec;
  std::vector<TensorPlan> tensors;
  std::vector<std::string> unneeded;  // How the names start of tensors that carry nothing a text model needs.

  bool is_unneeded(std::string_view canonical_name) const;
};

// Throws, naming `origin`, for an architecture or a feature that no family implements.
ImportPlan plan_import(const Json& config, std::string_view origin);

// The name that the tensor would have in a text-only checkpoint.
std::string canonical_tensor_name(std::string_view name);

}  // namespace coppice
