#include <cmath>
#include <nlohmann/json.hpp>

#include "model/families/common.h"
#include "model/families/towers.h"

// Gemma 4's tower has the blocks of its text model, and averages each three by three patches. That of the "unified"
// 12B has no layers at all.
namespace coppice {
namespace {

constexpr int kUsualTokens = 280;
constexpr int kUsualMerge = 3;

TowerSpec gemma_tower_spec(const Config& config, const Config& processor) {
  const Config text = config.object("text_config").value_or(config);
  const bool is_unified = config.text("model_type").starts_with("gemma4_unified");
  TowerSpec spec;
  spec.most_tokens = processor.count("max_soft_tokens", kMaxPictureTokens, kUsualTokens);
  spec.deviation = {1, 1, 1};
  read_pixel_settings(processor, false, spec);
  spec.pools = true;
  spec.out_width = text.count("hidden_size", kMaxWidth);
  spec.marks = {"<|image|>", "<|image>", "<pad>", "<image|>"};  // Per-layer embeddings take the rows for padding.
  spec.both_ways = text.text("use_bidirectional_attention", is_unified ? "vision" : "") == "vision";
  return spec;
}

// An mmproj file does not say that the models with per-layer embeddings read a picture's rows in order.
Json config_of(const Mmproj& file, const char* model_type, Json vision) {
  vision["pooling_kernel_size"] = file.clip.count("vision.projector.scale_factor", kMaxWidth, kUsualMerge);
  vision["rms_norm_eps"] = vision["layer_norm_eps"];
  return {{"model_type", model_type},
          {"hidden_size", file.side_of("mm.input_projection.weight", 0)},
          {"use_bidirectional_attention", file.model.layer_embedding > 0 ? "" : "vision"},
          {"vision_config", std::move(vision)}};
}

}  // namespace

FamilyTower describe_gemma4_tower(const Config& config, const Config& processor) {
  static const Json kDefaults = {{"hidden_size", 768},
                                 {"intermediate_size", 3072},
                                 {"num_hidden_layers", 16},
                                 {"num_attention_heads", 12},
                                 {"head_dim", 64}};
  const Config vision = config.object("vision_config").value().with_defaults(kDefaults);
  vision.choice("hidden_activation", {"gelu_pytorch_tanh"});
  FamilyTower tower{plain_encoder(vision.count("hidden_size", kMaxWidth), 1, 1, 0,
                                  vision.positive("rms_norm_eps", 1e-6), Curve::kNone),
                    gemma_tower_spec(config, processor),
                    {}};
  tower.stack.norms = NormKind::kRms;
  tower.stack.activation = Activation::kGelu;
  AttentionSpec attention = read_attention(vision);
  attention.scale = 1;
  attention.head_norms = attention.value_norm = attention.both_ways = true;
  LayerSpec layer{attention, {vision.count("intermediate_size", kMaxWidth)}, {}};
  layer.post_norms = true;
  layer.clipped = vision.flag("use_clipped_linears", false);
  tower.stack.layers.assign(vision.count("num_hidden_layers", kMaxLayers), layer);
  add_axial_rope(vision.object("rope_parameters").value_or(vision).positive("rope_theta", 100), kXAxis, kYAxis, tower);
  tower.flat_patches = tower.halves_turn_apart = true;

  TowerSpec& spec = tower.spec;
  spec.patch = vision.count("patch_size", kMaxWidth, 16);
  spec.merge = vision.count("pooling_kernel_size", kMaxWidth, kUsualMerge);
  spec.positions = PatchPositions::kAxes;
  spec.position_count = vision.count("position_embedding_size", kMaxWidth, 10240);
  spec.standardizes = vision.flag("standardize", false);
  for (size_t channel = 0; channel < spec.mean.size(); ++channel) {  // The tower itself takes each x to 2x - 1.
    spec.deviation.at(channel) /= 2;
    spec.mean.at(channel) += spec.deviation.at(channel);
  }
  tower.names = {"vision_tower.encoder.layers.",
                 {{"in.patch0", "vision_tower.patch_embedder.input_proj.weight"},
                  {"positions", "vision_tower.patch_embedder.position_embedding_table"},
                  {"mixer.norm", "input_layernorm.weight"},
                  {"mixer.query", "self_attn.q_proj.linear.weight"},
                  {"mixer.key", "self_attn.k_proj.linear.weight"},
                  {"mixer.value", "self_attn.v_proj.linear.weight"},
                  {"mixer.out", "self_attn.o_proj.linear.weight"},
                  {"mixer.query_norm", "self_attn.q_norm.weight"},
                  {"mixer.key_norm", "self_attn.k_norm.weight"},
                  {"mixer.post_norm", "post_attention_layernorm.weight"},
                  {"ffn.norm", "pre_feedforward_layernorm.weight"},
                  {"ffn.gate", "mlp.gate_proj.linear.weight"},
                  {"ffn.up", "mlp.up_proj.linear.weight"},
                  {"ffn.down", "mlp.down_proj.linear.weight"},
                  {"ffn.post_norm", "post_feedforward_layernorm.weight"},
                  {"pool.mean", "vision_tower.std_bias"},
                  {"pool.scale", "vision_tower.std_scale"},
                  {"out.projection", "embed_vision.embedding_projection.weight"}}};
  tower.needed = {"vision_tower.", "embed_vision.", "model.vision_tower.", "model.embed_vision."};
  tower.other_spellings = {{"", "model."}};
  return tower;
}

FamilyTower describe_gemma4_unified_tower(const Config& config, const Config& processor) {
  constexpr double kLayerNormEpsilon = 1e-5;
  const Config vision = config.object("vision_config").value();
  FamilyTower tower{
      plain_encoder(vision.count("mm_embed_dim", kMaxWidth, 3840), 1, 1, 0, kLayerNormEpsilon, Curve::kNone),
      gemma_tower_spec(config, processor),
      {}};
  TowerSpec& spec = tower.spec;
  spec.patch =
      vision.count("patch_size", kMaxHeadDim, 16) * vision.count("pooling_kernel_size", kMaxHeadDim, kUsualMerge);
  spec.merge = 1;
  spec.patch_bias = spec.patch_norms = tower.flat_patches = true;
  spec.positions = PatchPositions::kPairedAxes;
  spec.position_count = vision.count("mm_posemb_size", kMaxWidth, 1120);
  tower.names = {"",
                 {{"in.pixel_norm", "vision_embedder.patch_ln1.weight"},
                  {"in.patch0", "vision_embedder.patch_dense.weight"},
                  {"in.patch_norm", "vision_embedder.patch_ln2.weight"},
                  {"positions", "vision_embedder.pos_embedding"},
                  {"in.position_norm", "vision_embedder.pos_norm.weight"},
                  {"out.projection", "embed_vision.embedding_projection.weight"}}};
  tower.needed = {"vision_embedder.", "embed_vision.", "model.vision_embedder.", "model.embed_vision."};
  tower.other_spellings = {
      {"embed_vision.", "embed_vision.multimodal_embedder."}, {"vision_embedder.", "embed_vision."}, {"", "model."}};
  return tower;
}

FamilyTower describe_gemma4_mmproj(const Mmproj& file) {
  Json vision = file.vision_config();
  const int head_dim = std::max(file.side_of("v.blk.0.attn_q_norm.weight", 0), 1);
  vision.update({{"head_dim", head_dim},
                 {"num_key_value_heads", file.side_of("v.blk.0.attn_k.weight", 0) / head_dim},
                 {"position_embedding_size", file.side_of("v.position_embd.weight", 1)},
                 {"use_clipped_linears", file.has("v.blk.0.attn_q.input_max")},
                 {"standardize", file.has("v.std_bias")}});
  const std::string& origin = file.clip.origin();
  FamilyTower tower = describe_gemma4_tower({config_of(file, "gemma4", vision), origin}, {Json::object(), origin});
  tower.spec.channels_first = true;
  tower.flat_patches = false;
  tower.other_spellings.clear();
  tower.names = mmproj_names({{"mixer.query_norm", "attn_q_norm.weight"},
                              {"mixer.key_norm", "attn_k_norm.weight"},
                              {"mixer.post_norm", "attn_post_norm.weight"},
                              {"ffn.post_norm", "ffn_post_norm.weight"},
                              {"pool.mean", "v.std_bias"},
                              {"pool.scale", "v.std_scale"},
                              {"out.projection", "mm.input_projection.weight"}});
  return tower;
}

FamilyTower describe_gemma4_unified_mmproj(const Mmproj& file) {
  Json vision = file.vision_config();
  vision.update({{"mm_embed_dim", file.side_of("v.patch_embd.weight", 0)},
                 {"mm_posemb_size", file.side_of("v.position_embd.weight", 1)}});
  const std::string& origin = file.clip.origin();
  FamilyTower tower =
      describe_gemma4_unified_tower({config_of(file, "gemma4_unified", vision), origin}, {Json::object(), origin});
  tower.spec.channels_first = true;
  tower.spec.positions = PatchPositions::kAxes;
  tower.other_spellings.clear();
  tower.names = mmproj_names({{"in.pixel_norm", "v.patch_norm.1.weight"},
                              {"in.patch_norm", "v.patch_norm.2.weight"},
                              {"in.position_norm", "v.patch_norm.3.weight"},
                              {"out.projection", "mm.input_projection.weight"}});
  return tower;
}

}  // namespace coppice
