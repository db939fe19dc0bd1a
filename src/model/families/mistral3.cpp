#include "model/families/common.h"
#include "model/families/families.h"

// Mistral Small 3 and Ministral 3. Their checkpoints wrap a text model and a vision tower.
namespace coppice {
namespace {

FamilyModel describe_thinking_mistral(const Config& text) {
  FamilyModel model = describe_mistral(text);
  model.conventions.thought_open = "[THINK]";
  model.conventions.thought_close = "[/THINK]";
  return model;
}

}  // namespace

// A Mistral with YaRN, whose queries grow with their position.
FamilyModel describe_ministral3(const Config& config) {
  static const Json kDefaults = {{"head_dim", 128},
                                 {"rms_norm_eps", 1e-5},
                                 {"rope_parameters",
                                  {{"rope_type", "yarn"},
                                   {"rope_theta", 1e6},
                                   {"factor", 16},
                                   {"original_max_position_embeddings", 16384},
                                   {"attention_factor", 1},
                                   {"llama_4_scaling_beta", 0.1}}}};
  const Config text = config.with_defaults(kDefaults);
  FamilyModel model = describe_thinking_mistral(text);
  const Config scaling = rope_settings(text);
  const auto growth = static_cast<float>(scaling.non_negative("llama_4_scaling_beta"));
  if (growth == 0) return model;
  for (LayerSpec& layer : model.spec.layers) {
    auto& attention = std::get<AttentionSpec>(layer.mixer);
    attention.query_growth = growth;
    attention.growth_period = scaling.count("original_max_position_embeddings", kMaxContext);
  }
  return model;
}

FamilyModel describe_mistral3(const Config& config) {
  const Config text = config.object("text_config").value_or(config);
  const bool is_ministral = text.choice("model_type", {"mistral", "ministral3"}) == "ministral3";
  FamilyModel model = is_ministral ? describe_ministral3(text) : describe_thinking_mistral(text);
  model.unneeded = llava_vision_tensors();
  // The wrapper claims a tied head by default, also in checkpoints that have their own. Transformers then keeps that.
  model.ties_missing_head = config.flag("tie_word_embeddings", true);
  return model;
}

FamilyModel describe_mistral3_gguf(GgufConfig& gguf) {
  gguf["head_dim"] = read_attention(gguf.config()).head_dim;
  if (const Json window = gguf.take("attention.sliding_window"); window != 0) gguf["sliding_window"] = window;
  gguf["rope_scaling"]["llama_4_scaling_beta"] = gguf.take("attention.temperature_scale");
  FamilyModel model = describe_ministral3(gguf.config());
  model.paired_rope = true;
  return model;
}

}  // namespace coppice
