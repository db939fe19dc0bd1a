#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/families/common.h"
#include "model/families/rope.h"
#include "model/families/towers.h"

// The tower of Qwen3.5 and later, which keeps a picture's own size as far as it can. In the model, a picture's rows
// have positions on three axes.
namespace coppice {
namespace {

// The published processors allow 16,384, but attention's cost grows with the square of these.
constexpr int kUsualMostTokens = 4096;

void read_token_limits(const Config& processor, TowerSpec& spec) {
  const Config size = processor.object("size").value_or(processor);
  const int pixels = spec.patch * spec.merge * spec.patch * spec.merge;
  const int most = processor.count("max_pixels", INT32_MAX, size.count("longest_edge", INT32_MAX, 1 << 24));
  const int fewest = processor.count("min_pixels", INT32_MAX, size.count("shortest_edge", INT32_MAX, 1 << 16));
  spec.most_tokens = std::clamp(most / pixels, 1, kUsualMostTokens);
  spec.fewest_tokens = std::clamp(fewest / pixels, 1, spec.most_tokens);
}

}  // namespace

FamilyTower describe_qwen3_5_tower(const Config& config, const Config& processor) {
  const Config vision = config.object("vision_config").value();
  if (!vision.indices("deepstack_visual_indexes").empty())
    fail(ErrorKind::kUnsupported, "{}: \"deepstack_visual_indexes\" is not supported", vision.origin());
  const int width = vision.count("hidden_size", kMaxWidth, 1152);
  FamilyTower tower{
      plain_encoder(width, vision.count("num_heads", width, 16), vision.count("intermediate_size", kMaxWidth, 4304),
                    vision.count("depth", kMaxLayers, 27), 1e-6, read_gelu(vision, "hidden_act", "gelu_pytorch_tanh")),
      {},
      {}};
  add_axial_rope(vision.object("rope_parameters").value_or(vision).positive("rope_theta", 1e4), kYAxis, kXAxis, tower);
  TowerSpec& spec = tower.spec;
  spec.sizing = Sizing::kRound;
  spec.patch = vision.count("patch_size", 64, 16);
  spec.merge = vision.count("spatial_merge_size", 8, 2);
  read_token_limits(processor, spec);
  spec.mean = spec.deviation = {0.5F, 0.5F, 0.5F};
  read_pixel_settings(processor, true, spec);
  spec.channels_first = !config.has("quantization");  // MLX moves them last.
  spec.frames = vision.count("temporal_patch_size", kMaxWidth, 2);
  spec.patch_bias = spec.has_hidden_rows = true;
  spec.position_count = static_cast<int>(std::sqrt(vision.count("num_position_embeddings", kMaxContext, 2304)));
  spec.out_width = vision.count("out_hidden_size", kMaxWidth);
  spec.marks = {"<|vision_start|><|image_pad|><|vision_end|>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"};
  spec.text_sections = rope_settings(config.object("text_config").value_or(config)).indices("mrope_section");
  if (spec.text_sections.empty()) spec.text_sections = {11, 11, 10};
  tower.names = {"visual.blocks.",
                 {{"in.patch0", "visual.patch_embed.proj.weight"},
                  {"positions", "visual.pos_embed.weight"},
                  {"mixer.norm", "norm1.weight"},
                  {"mixer.query", "attn.qkv.weight"},
                  {"mixer.key", "attn.qkv.weight"},
                  {"mixer.value", "attn.qkv.weight"},
                  {"mixer.out", "attn.proj.weight"},
                  {"ffn.norm", "norm2.weight"},
                  {"ffn.up", "mlp.linear_fc1.weight"},
                  {"ffn.down", "mlp.linear_fc2.weight"},
                  {"out.norm", "visual.merger.norm.weight"},
                  {"out.hidden", "visual.merger.linear_fc1.weight"},
                  {"out.projection", "visual.merger.linear_fc2.weight"}}};
  tower.needed = {"visual.", "model.visual.", "vision_tower."};
  tower.other_spellings = {{"visual.", "vision_tower."}, {"", "model."}};
  return tower;
}

FamilyTower describe_qwen3_5_mmproj(const Mmproj& file) {
  Json vision = file.vision_config();
  vision.update({{"depth", vision["num_hidden_layers"]},
                 {"num_heads", vision["num_attention_heads"]},
                 {"spatial_merge_size", file.clip.count("vision.spatial_merge_size", kMaxWidth, 2)},
                 {"temporal_patch_size", 1},
                 {"num_position_embeddings", file.side_of("v.position_embd.weight", 0)},
                 {"out_hidden_size", file.side_of("mm.2.weight", 0)}});
  const std::string& origin = file.clip.origin();
  FamilyTower tower = describe_qwen3_5_tower({{{"vision_config", vision}}, origin}, {file.processor(), origin});
  tower.spec.patch_matrices = 2;
  tower.other_spellings.clear();
  tower.names = mmproj_names({{"mixer.query", "attn_qkv.weight"},
                              {"mixer.key", "attn_qkv.weight"},
                              {"mixer.value", "attn_qkv.weight"},
                              {"out.hidden", "mm.0.weight"},
                              {"out.projection", "mm.2.weight"}});
  return tower;
}

}  // namespace coppice
