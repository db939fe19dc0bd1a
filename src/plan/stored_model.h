#pragma once

#include "format/packed_file.h"
#include "model/model_info.h"
#include "model/tensor_choice.h"

namespace coppice {

// All that a plan needs of a packed model, which need not have been written yet.
struct StoredModel {
  ModelInfo info;
  std::vector<EntryPlan> tensors;
  uint64_t tokenizer_bytes = 0;

  static StoredModel of(const PackedFile& file);

  uint64_t loaded_bytes(const TensorChoice& choice) const;
  uint64_t largest_expert_bytes() const;
  MatrixLayout layout_of(std::string_view matrix) const;  // Empty if it is missing, which loading reports.
};

}  // namespace coppice
