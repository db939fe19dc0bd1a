#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {
namespace {

constexpr int kFirstMistralWindow = 4096;

// Mistral 7B v0.1 and its fine-tunes, whose GGUF files do not record their sliding window. Every later model of these
// sizes (Mistral 7B v0.2 and v0.3, Llama 3 8B) has no window and a far larger RoPE base.
bool is_first_mistral(const Config& config) {
  return config.count("num_hidden_layers", kMaxLayers) == 32 && config.count("hidden_size", kMaxWidth) == 4096 &&
         config.count("intermediate_size", kMaxWidth) == 14336 && read_attention(config).kv_heads == 8 &&
         config.positive("rope_theta", 1e4) == 1e4 && !config.has("rope_scaling");
}

}  // namespace

FamilyModel describe_llama(const Config& config) { return {read_plain_decoder(config, read_attention(config))}; }

// Mistral's files say "llama" too.
FamilyModel describe_llama_gguf(GgufConfig& gguf) {
  Json window = gguf.take("attention.sliding_window");
  if (window.is_null() && is_first_mistral(gguf.config())) window = kFirstMistralWindow;
  const bool slides = !window.is_null() && window != 0;
  if (slides) gguf["sliding_window"] = window;
  FamilyModel model = slides ? describe_mistral(gguf.config()) : describe_llama(gguf.config());
  model.paired_rope = true;
  return model;
}

}  // namespace coppice
