#include "model/tensor_choice.h"

#include <charconv>
#include <climits>

#include "format/packed_header.h"
#include "model/model_info.h"
#include "model/tensors.h"

namespace coppice {

TensorChoice TensorChoice::of_stage(const ModelSpec& spec, LayerRange layers, bool with_experts) {
  const bool is_last = layers.end == spec.all_layers().end;
  return {{}, with_experts, layers, spec.tied_head ? is_last : layers.first == 0, is_last};
}

bool TensorChoice::takes(std::string_view name) const {
  if (name == kInfoEntry || name == kTokenizerEntry || name == kStampEntry || name == kLayerEmbeddingEntry)
    return false;
  if (name.starts_with(kScorerPrefix)) return false;
  if (!name.starts_with(prefix) || name.starts_with(kDrafterPrefix) != prefix.starts_with(kDrafterPrefix)) return false;
  if (!with_experts && is_expert_tensor(name)) return false;
  if (constexpr std::string_view kLayer = "layers."; layers && name.starts_with(kLayer)) {
    int layer = 0;
    std::from_chars(name.data() + kLayer.size(), name.data() + name.size(), layer);
    return layers->contains(layer) || (with_head && layer >= layers->end);  // The loader refuses those of no layer.
  }
  if (name.starts_with(kLayerEmbeddingEntry)) return true;  // Its norm, which every stage needs.
  return name.starts_with("embedding") ? with_embedding : with_head;
}

bool is_expert_tensor(std::string_view name) { return name.find(".ffn.experts.") != std::string_view::npos; }

uint64_t loaded_size(std::string_view name, uint64_t bytes, bool is_matrix) {
  constexpr uint64_t kVectorAlignment = 256;
  // Each sign is stored as a bit, and becomes a float.
  if (name.ends_with(kInputSignsSuffix) || name.ends_with(kOutputSignsSuffix)) bytes *= CHAR_BIT * sizeof(float);
  return round_up(bytes, is_matrix || is_expert_tensor(name) ? kMatrixAlignment : kVectorAlignment);
}

}  // namespace coppice
