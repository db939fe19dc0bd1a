#include "plan/stored_model.h"

#include <algorithm>

namespace coppice {

StoredModel StoredModel::of(const PackedFile& file) {
  StoredModel model{read_model_info(file), {}};
  for (const auto& [name, entry] : file.entries()) {
    model.tensors.push_back({name, entry.size, entry.matrix});
    if (name == kTokenizerEntry) model.tokenizer_bytes = entry.size;
  }
  return model;
}

uint64_t StoredModel::loaded_bytes(const TensorChoice& choice) const {
  uint64_t total = 0;
  for (const auto& [name, size, matrix] : tensors) {
    if (choice.takes(name)) total += loaded_size(name, matrix ? matrix->bytes() : size, matrix.has_value());
  }
  return total;
}

uint64_t StoredModel::largest_expert_bytes() const {
  uint64_t largest = 0;
  for (size_t layer = 0; layer < info.spec.layers.size(); ++layer) {
    if (info.spec.layers[layer].routed.experts == 0) continue;
    largest = std::max(largest, loaded_bytes({"layers." + std::to_string(layer) + ".ffn.experts.0."}));
  }
  return largest;
}

MatrixLayout StoredModel::layout_of(std::string_view matrix) const {
  const auto found = std::ranges::find(tensors, matrix, &EntryPlan::name);
  return found == tensors.end() ? MatrixLayout{} : found->matrix.value_or(MatrixLayout{});
}

}  // namespace coppice
