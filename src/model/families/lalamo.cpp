#include "model/families/lalamo.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/families/families.h"
#include "model/families/lalamo_stack.h"

// lalamo describes each layer and names no family, so one reader serves Qwen3.5, LFM2.5 and plain decoders.
namespace coppice {
namespace {

template <class Mixer>
bool has_mixer(const ModelSpec& spec) {
  return std::ranges::any_of(spec.layers,
                             [](const LayerSpec& layer) { return std::holds_alternative<Mixer>(layer.mixer); });
}

void read_lalamo_embedding(const LalamoSettings& embedding, ModelSpec& spec) {
  spec.tied_head = embedding.type({"TiedEmbeddingConfig", "UntiedEmbeddingConfig"}) == "TiedEmbeddingConfig";
  embedding.refuse_all_but({"type", "input_scale", "logit_scale", "logit_soft_cap"});
  spec.embedding_scale = static_cast<float>(embedding.positive("input_scale", 1));
  spec.logit_scale = static_cast<float>(embedding.positive("logit_scale", 1));
  spec.logit_cap = static_cast<float>(embedding.non_negative("logit_soft_cap"));
}

ImportPlan plan_lalamo_model(const LalamoSettings& config) {
  const LalamoSettings decoder = config.part("decoder_config");
  decoder.refuse_all_but({"embedding_config", "transformer_config", "vocab_size"});
  const LalamoSettings transformer = decoder.part("transformer_config");
  transformer.refuse_all_but({"layer_configs", "output_norm_config", "model_dim", "hidden_dim", "residual_config"});
  if (transformer.has("residual_config")) transformer.part("residual_config").type({"AdditiveResidualConfig"});
  LalamoStack stack;
  ModelSpec& spec = stack.spec;
  stack.read(transformer);
  spec.vocab = decoder.count("vocab_size", kMaxVocab);
  read_lalamo_embedding(decoder.part("embedding_config"), spec);
  check_spec(spec, config.origin());

  const NameRules names = {{"embedding", spec.tied_head ? "embedding.embedding" : "embedding.input_embedding"},
                           {"head", "embedding.output_embedding"},
                           {"norm", "transformer.output_norm.scales"}};
  ImportPlan plan{"lalamo", spec, stack.locate(tensors_of(spec), names, "decoder.transformer.layers.", "decoder."), {}};
  if (has_mixer<ConvolutionSpec>(spec)) plan.family = "lfm2";
  if (has_mixer<DeltaNetSpec>(spec)) {
    plan.family = "qwen3_5";
    plan.conventions = qwen3_5_conventions();
  }
  return plan;
}

void add_lalamo_weaver(const LalamoSettings& config, ImportPlan& plan) {
  config.refuse_all_but({"model_dim", "target_model_dim", "target_embedding_dim", "num_layers", "num_heads",
                         "hidden_dim", "max_depth", "candidate_pool_size", "norm_config", "rope_config"});
  DrafterSpec& dflash = plan.drafter.value();
  for (const char* key : {"target_model_dim", "target_embedding_dim"}) require_dflash_width(config, key, dflash);
  LalamoStack stack;
  ModelSpec& spec = stack.spec;
  spec.vocab = dflash.stack.vocab;
  spec.width = config.count("model_dim", kMaxWidth);
  const LalamoSettings norm = config.part("norm_config");
  if (norm.non_negative("scale_offset") != 0) norm.refuse("scale_offset");
  stack.read_norm(norm, "norm", true);
  AttentionSpec attention;
  attention.heads = attention.kv_heads = config.count("num_heads", spec.width);
  attention.head_dim = spec.width / attention.heads;
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  attention.rope = stack.read_rope(config.part("rope_config"));
  attention.bias = true;
  spec.layers.assign(config.count("num_layers", kMaxLayers),
                     {attention, {config.count("hidden_dim", kMaxWidth), true}, {}});
  dflash.weaver = {spec, config.count("candidate_pool_size", kMaxDraftPool), config.count("max_depth", kMaxDraftBlock)};
  check_spec(dflash, config.origin());

  const NameRules names = {
      {"feature_norm", "hidden_state_norm.scales"}, {"feature_in", "hidden_state_projection.weights"},
      {"token_norm", "embedding_norm.scales"},      {"token_in", "embedding_projection.weights"},
      {"mixer.norm", "pre_attention_norm.scales"},  {"mixer.query", "qkv_projection.weights"},
      {"mixer.key", "qkv_projection.weights"},      {"mixer.value", "qkv_projection.weights"},
      {"mixer.out", "out_projection.weights"},      {"norm", "output_norm.scales"},
      {"out", "query_projection.weights"}};
  std::ranges::move(stack.locate(tensors_of(*dflash.weaver, dflash.stack.width), names, "weaver.blocks.", "weaver."),
                    std::back_inserter(plan.tensors));
}

ImportPlan plan_lalamo_speculator(const LalamoSettings& config) {
  config.type({"DFlashSpeculatorConfig"});
  config.refuse_all_but({"type", "draft_config", "weaver_config"});
  const LalamoSettings draft = config.part("draft_config");
  draft.refuse_all_but({"model_dim", "hidden_dim", "block_size", "mask_token_id", "target_layer_ids",
                        "num_target_layers", "vocab_size", "context_norm_config", "rope_config", "layer_configs",
                        "output_norm_config"});
  LalamoStack stack;
  const LalamoSettings rope = draft.part("rope_config");
  stack.read(draft, &rope);
  stack.read_norm(draft.part("context_norm_config"), "feature_norm");
  stack.spec.vocab = draft.count("vocab_size", kMaxVocab);
  DrafterSpec spec{stack.spec};
  spec.block = draft.count("block_size", kMaxDraftBlock);
  spec.mask_token = draft.index("mask_token_id", kMaxVocab, -1);
  spec.target_layers = draft.count("num_target_layers", kMaxLayers);
  spec.tapped = draft.indices("target_layer_ids");
  check_spec(spec, config.origin());

  const NameRules names = {
      {"feature_norm", "context_norm.scales"}, {"in", "context_projection.weights"}, {"norm", "output_norm.scales"}};
  // That projection is a second copy of all the layers' keys and values.
  ImportPlan plan{"dflash",
                  spec.stack,
                  stack.locate(tensors_of(spec), names, "draft_model.layers.", "draft_model."),
                  {"draft_model.state_kv_projection."}};
  plan.drafter = spec;
  plan.is_drafter = true;
  if (config.has("weaver_config")) add_lalamo_weaver(config.part("weaver_config"), plan);
  return plan;
}

}  // namespace

bool is_lalamo_config(const Json& config) {
  if (!config.is_object()) return false;
  if (config.contains("toolchain_version")) return true;
  const Json type = config.value("type", Json());
  return !config.contains("model_type") && type.is_string() && type.get_ref<const std::string&>().ends_with("Config");
}

ImportPlan plan_lalamo_import(const Json& config, std::string_view origin) {
  const LalamoSettings settings(config, std::string(origin));
  if (!settings.has("type")) {
    fail(ErrorKind::kUnsupported, "{} is from lalamo {:.20}, and only the files of 0.16 and later can be read", origin,
         settings.text("toolchain_version"));
  }
  const std::string type = settings.type({"LanguageModelConfig", "SpeculatorModelConfig", "DFlashSpeculatorConfig"});
  if (type == "LanguageModelConfig") return plan_lalamo_model(settings);
  return plan_lalamo_speculator(type == "SpeculatorModelConfig" ? settings.part("speculator_config") : settings);
}

}  // namespace coppice
