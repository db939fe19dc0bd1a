#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {

FamilyModel describe_llama(const Config& config) { return {read_plain_decoder(config, read_attention(config))}; }

// Mistral's files say "llama" too.
FamilyModel describe_llama_gguf(GgufConfig& gguf) {
  FamilyModel model = describe_llama(gguf.config());
  model.paired_rope = true;
  return model;
}

}  // namespace coppice
