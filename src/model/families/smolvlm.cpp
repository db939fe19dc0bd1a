#include <nlohmann/json.hpp>

#include "model/families/common.h"
#include "model/families/families.h"
#include "model/families/towers.h"

// SmolVLM, and other Idefics3 models: a Llama, with a SigLIP tower that reads a picture in tiles.
namespace coppice {

FamilyModel describe_smolvlm(const Config& config) {
  static const Json kDefaults = {{"num_attention_heads", 32},
                                 {"num_hidden_layers", 32}};  // They are saved without these.
  const Config text = config.object("text_config").value_or(config).with_defaults(kDefaults);
  text.choice("model_type", {"llama"});
  FamilyModel model = describe_llama(text);
  model.unneeded = {"model.vision_model.", "model.connector."};
  model.spec.tied_head = false;
  model.ties_missing_head = true;
  return model;
}

FamilyTower describe_smolvlm_tower(const Config& config, const Config& processor) {
  const Config vision = config.object("vision_config").value();
  const int width = vision.count("hidden_size", kMaxWidth, 1152);
  FamilyTower tower{
      plain_encoder(width, vision.count("num_attention_heads", width, 16),
                    vision.count("intermediate_size", kMaxWidth, 3072),
                    vision.count("num_hidden_layers", kMaxLayers, 12), vision.positive("layer_norm_eps", 1e-6),
                    read_gelu(vision, "hidden_act", "gelu_pytorch_tanh")),
      {},
      {}};
  TowerSpec& spec = tower.spec;
  spec.sizing = Sizing::kTiles;
  spec.resampling = Resampling::kLanczos;
  spec.patch = vision.count("patch_size", kMaxWidth, 32);
  spec.merge = config.count("scale_factor", kMaxWidth, 2);
  spec.most_tokens = kMaxPictureTokens;
  spec.tile = vision.count("image_size", kMaxWidth, 224);
  spec.longest_side = processor.object("size").value_or(processor).count("longest_edge", kMaxWidth, 4 * spec.tile);
  if (!processor.flag("do_image_splitting", true)) spec.longest_side = spec.tile;
  spec.mean = spec.deviation = {0.5F, 0.5F, 0.5F};
  read_pixel_settings(processor, true, spec);
  spec.channels_first = spec.patch_bias = true;
  spec.position_count = spec.tile / spec.patch;
  spec.out_width = config.object("text_config").value_or(config).count("hidden_size", kMaxWidth);
  spec.marks = {"<image>", "<fake_token_around_image>", "<image>", "<fake_token_around_image>"};
  tower.names = {"model.vision_model.encoder.layers.",
                 {{"in.patch0", "model.vision_model.embeddings.patch_embedding.weight"},
                  {"positions", "model.vision_model.embeddings.position_embedding.weight"},
                  {"mixer.norm", "layer_norm1.weight"},
                  {"mixer.query", "self_attn.q_proj.weight"},
                  {"mixer.key", "self_attn.k_proj.weight"},
                  {"mixer.value", "self_attn.v_proj.weight"},
                  {"mixer.out", "self_attn.out_proj.weight"},
                  {"ffn.norm", "layer_norm2.weight"},
                  {"ffn.up", "mlp.fc1.weight"},
                  {"ffn.down", "mlp.fc2.weight"},
                  {"out.norm", "model.vision_model.post_layernorm.weight"},
                  {"out.projection", "model.connector.modality_projection.proj.weight"}}};
  tower.needed = {"model.vision_model.", "model.connector."};
  return tower;
}

FamilyTower describe_smolvlm_mmproj(const Mmproj& file) {
  Json vision = file.vision_config();
  const int tile = file.clip.count("vision.image_size", kMaxWidth);
  // The first files had the names of these two matrices the wrong way round, and may state another size.
  const int outputs = file.side_of("v.blk.0.ffn_up.weight", 0);
  const int inputs = file.side_of("v.blk.0.ffn_up.weight", 1);
  const bool is_swapped = outputs < inputs;
  vision.update({{"image_size", tile}, {"intermediate_size", std::max(outputs, inputs)}});
  const Json config = {{"vision_config", vision},
                       {"scale_factor", file.clip.count("vision.projector.scale_factor", kMaxWidth, 2)},
                       {"hidden_size", file.side_of("mm.model.fc.weight", 0)}};
  Json processor = file.processor();
  processor["longest_edge"] = file.clip.count("vision.preproc_image_size", kMaxWidth, 4 * tile);
  FamilyTower tower = describe_smolvlm_tower({config, file.clip.origin()}, {processor, file.clip.origin()});
  tower.names = mmproj_names({{"ffn.up", is_swapped ? "ffn_down.weight" : "ffn_up.weight"},
                              {"ffn.down", is_swapped ? "ffn_up.weight" : "ffn_down.weight"},
                              {"out.projection", "mm.model.fc.weight"}});
  return tower;
}

}  // namespace coppice
