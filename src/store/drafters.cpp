#include "store/store.h"

namespace coppice {
namespace {

// A target is known by its shape, which survives a copy to a folder, a new name and fine-tuning.
struct DrafterPairing {
  std::string_view family;
  int vocab;
  int width;
  size_t layers;
  std::string_view drafter;
  Encoding quant;
};

constexpr DrafterPairing kDrafterPairings[] = {
    // HuggingFaceTB/SmolLM2-1.7B-Instruct
    {"llama", 49152, 2048, 24, "HuggingFaceTB/SmolLM2-135M-Instruct", Encoding::kQ4},
};

}  // namespace

std::optional<DrafterSource> default_drafter(const ModelInfo& target) {
  if (target.random_weights) return std::nullopt;
  for (const DrafterPairing& pairing : kDrafterPairings) {
    if (pairing.family == target.family && pairing.vocab == target.spec.vocab && pairing.width == target.spec.width &&
        pairing.layers == target.spec.layers.size()) {
      return DrafterSource{std::string(pairing.drafter), pairing.quant};
    }
  }
  return std::nullopt;
}

}  // namespace coppice
