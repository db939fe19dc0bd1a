#pragma once

#include <optional>
#include <string>

#include "model/model_spec.h"

namespace coppice {

// After a matrix's name, these name its signs, if it has any. Each is a bit, lowest first, that is set for -1.
constexpr const char* kInputSignsSuffix = ".input_signs";
constexpr const char* kOutputSignsSuffix = ".output_signs";

// Which of a packed file's tensors are loaded together.
struct TensorChoice {
  std::string prefix{};  // That their names start with. A drafter's need one that says so.
  bool with_experts = true;
  // For a stage of a model: its layers, and whether it holds the embedding, and the final norm and head.
  std::optional<LayerRange> layers{};
  bool with_embedding = true;
  bool with_head = true;

  // The first stage holds the embedding, unless the last needs it as its head.
  static TensorChoice of_stage(const ModelSpec& spec, LayerRange layers, bool with_experts = true);

  bool takes(std::string_view name) const;
};

bool is_expert_tensor(std::string_view name);

// The memory that a tensor of that many bytes takes once loaded.
uint64_t loaded_size(std::string_view name, uint64_t bytes, bool is_matrix);

}  // namespace coppice
