#include <nlohmann/json.hpp>

#include "model/families/families.h"
#include "model/families/gemma4.h"

// Gemma 4's assistant: a few narrow Gemma layers with no keys or values, between two projections from and to the
// target's width. Its embedding table serves only as its head.
namespace coppice {
namespace {

DrafterSpec read_assistant(const Config& config) {
  DrafterSpec spec{read_gemma4_layers(config)};
  spec.stack.tied_head = config.flag("tie_word_embeddings", true);
  spec.stack.logit_cap = 0;  // Whatever the config says, transformers does not cap them.
  for (LayerSpec& layer : spec.stack.layers) std::get<AttentionSpec>(layer.mixer).cross = true;
  AssistantSpec& assistant = spec.assistant.emplace();
  assistant.target_width =
      config.count("backbone_hidden_size", kMaxWidth, config.text("model_type") == "gemma4_assistant" ? 1536 : 3840);
  if (config.flag("use_ordered_embeddings", false)) {
    assistant.clusters = config.count("num_centroids", kMaxVocab, 2048);
    assistant.active_clusters = config.count("centroid_intermediate_top_k", kMaxVocab, 32);
  }
  check_spec(spec, config.origin());
  return spec;
}

FamilyModel assistant_named(const DrafterSpec& spec, NameRules names, const NameRules& more, const NameScheme& scheme) {
  names.insert(names.end(), more.begin(), more.end());
  return {.spec = {}, .drafter = {{spec, locate_tensors(spec.stack, tensors_of(spec), names, scheme)}}};
}

}  // namespace

FamilyModel describe_gemma4_assistant(const Config& config) {
  const DrafterSpec spec = read_assistant(config);
  const NameRules names = {{"in", "pre_projection.weight"},
                           {"out", "post_projection.weight"},
                           {"head", spec.stack.tied_head ? "model.embed_tokens.weight" : "lm_head.weight"},
                           {"centroids", "masked_embedding.centroids.weight"},
                           {"clusters", "masked_embedding.token_ordering"}};
  FamilyModel model = assistant_named(spec, gemma4_names(), names, safetensors_names());
  model.redundant = {"model.embed_tokens.", "masked_embedding."};  // Unless they were asked for above.
  return model;
}

// The converter leaves out the centroids, so such a head is a plain one.
FamilyModel describe_gemma4_assistant_gguf(GgufConfig& gguf) {
  copy_gemma4_settings(gguf);
  gguf["backbone_hidden_size"] = gguf.count("embedding_length_out", kMaxWidth);
  const DrafterSpec spec = read_assistant(gguf.config());
  const NameRules names = {{"in", "nextn.pre_projection.weight"},
                           {"out", "nextn.post_projection.weight"},
                           {"head", spec.stack.tied_head ? "token_embd.weight" : "output.weight"}};
  FamilyModel model = assistant_named(spec, gemma4_gguf_names(), names, gguf_names());
  model.redundant = {"token_embd.", "masked_embd_"};
  return model;
}

}  // namespace coppice
