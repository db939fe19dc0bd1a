#include "model/families/towers.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace coppice {
namespace {

struct TowerFamily {
  std::string_view model_type;  // As config.json has it, or how that starts.
  std::string_view projector;   // As an mmproj file has it.
  FamilyTower (*describe)(const Config& config, const Config& processor);
  FamilyTower (*describe_mmproj)(const Mmproj& file);
};

constexpr std::array kTowerFamilies = {
    TowerFamily{"gemma4_unified", "gemma4uv", describe_gemma4_unified_tower, describe_gemma4_unified_mmproj},
    TowerFamily{"gemma4", "gemma4v", describe_gemma4_tower, describe_gemma4_mmproj},
    TowerFamily{"qwen3_5", "qwen3vl_merger", describe_qwen3_5_tower, describe_qwen3_5_mmproj},
    TowerFamily{"idefics3", "idefics3", describe_smolvlm_tower, describe_smolvlm_mmproj},
    TowerFamily{"smolvlm", "idefics3", describe_smolvlm_tower, describe_smolvlm_mmproj},
};

// Checkpoints keep these tensors with more sides than two. Their shapes tell the order of their values.
void give_own_shape(const FamilyTower& tower, TensorPlan& tensor) {
  const TowerSpec& spec = tower.spec;
  const uint64_t width = tower.stack.width;
  const uint64_t patch = spec.patch;
  const uint64_t frames = spec.frames;
  const uint64_t count = spec.position_count;
  std::vector<uint64_t>& shape = tensor.sources.front().shape;
  if (tensor.kind == "positions" && spec.positions == PatchPositions::kAxes) shape = {2, count, width};
  if (tensor.kind == "positions" && spec.positions == PatchPositions::kPairedAxes) shape = {count, 2, width};
  if (!tensor.is_matrix() || !tensor.kind.starts_with("in.patch") || tower.flat_patches) return;
  shape = spec.channels_first ? std::vector<uint64_t>{width, 3, frames, patch, patch}
                              : std::vector<uint64_t>{width, frames, patch, patch, 3};
}

ImportPlan plan_of(std::string_view family, const FamilyTower& tower, std::string_view origin) {
  check_spec(tower.spec, tower.stack, origin);
  ImportPlan plan{std::string(family),
                  tower.stack,
                  locate_tensors(tower.stack, tensors_of(tower.spec, tower.stack), {}, tower.names),
                  {}};
  plan.tower = tower.spec;
  plan.needed = tower.needed;
  for (TensorPlan& tensor : plan.tensors) {
    give_own_shape(tower, tensor);
    const bool turns = tensor.kind.starts_with("mixer.query") || tensor.kind.starts_with("mixer.key");
    if (!tower.halves_turn_apart || !turns || tensor.role == TensorRole::kBound) continue;
    tensor.paired_head = std::get<AttentionSpec>(tower.stack.layers.front().mixer).head_dim;
    tensor.halves_turn_apart = true;
  }
  for (const auto& [from, to] : tower.other_spellings) allow_spelling(plan.tensors, from, to);
  return plan;
}

}  // namespace

int Mmproj::side_of(const std::string& tensor, size_t side) const {
  const auto found = facts.shapes.find(tensor);
  if (found == facts.shapes.end() || side >= found->second.size() || found->second[side] > kMaxWidth)
    fail(ErrorKind::kCorrupt, "{}: tensor {} is missing or has an impossible shape", clip.origin(), tensor);
  return static_cast<int>(found->second[side]);
}

Json Mmproj::vision_config() const {
  return {{"hidden_size", clip.count("vision.embedding_length", kMaxWidth)},
          {"intermediate_size", clip.index("vision.feed_forward_length", kMaxWidth, 0)},
          {"num_hidden_layers", clip.index("vision.block_count", kMaxLayers, 0)},
          {"num_attention_heads", clip.index("vision.attention.head_count", kMaxWidth, 0)},
          {"layer_norm_eps", clip.positive("vision.attention.layer_norm_epsilon", 1e-6)},
          {"patch_size", clip.count("vision.patch_size", kMaxWidth)}};
}

Json Mmproj::processor() const {
  Json settings = {{"do_normalize", true}};
  if (clip.has("vision.image_mean")) settings["image_mean"] = clip.numbers("vision.image_mean", 3);
  if (clip.has("vision.image_std")) settings["image_std"] = clip.numbers("vision.image_std", 3);
  return settings;
}

void read_pixel_settings(const Config& processor, bool normalizes, TowerSpec& spec) {
  constexpr std::array kByPillowsNumber = {Resampling::kLanczos, Resampling::kBilinear, Resampling::kBicubic};
  if (processor.has("resample")) spec.resampling = kByPillowsNumber.at(processor.count("resample", 3) - 1);
  if (!processor.flag("do_normalize", normalizes)) {
    spec.mean = {0, 0, 0};
    spec.deviation = {1, 1, 1};
    return;
  }
  if (processor.has("image_mean")) std::ranges::copy(processor.numbers("image_mean", 3), spec.mean.begin());
  if (processor.has("image_std")) std::ranges::copy(processor.numbers("image_std", 3), spec.deviation.begin());
}

void add_axial_rope(double base, RopeAxis first, RopeAxis second, FamilyTower& tower) {
  const int head_dim = std::get<AttentionSpec>(tower.stack.layers.front().mixer).head_dim;
  if (head_dim % 4 != 0)
    fail(ErrorKind::kUnsupported, "a vision tower's heads of {} cannot turn with two axes", head_dim);
  const int pairs = head_dim / 4;
  for (const RopeAxis axis : {first, second}) {
    for (int pair = 0; pair < pairs; ++pair) {
      tower.stack.ropes.front().push_back(static_cast<float>(std::pow(base, -1.0 * pair / pairs)));
      tower.spec.axes.push_back(axis);
    }
  }
}

NameScheme mmproj_names(const NameRules& own) {
  NameRules rules = {
      {"in.patch0", "v.patch_embd.weight"},
      {"in.patch1", "v.patch_embd.weight.1"},
      {"positions", "v.position_embd.weight"},
      {"mixer.norm", "ln1.weight"},
      {"mixer.query", "attn_q.weight"},
      {"mixer.key", "attn_k.weight"},
      {"mixer.value", "attn_v.weight"},
      {"mixer.out", "attn_out.weight"},
      {"ffn.norm", "ln2.weight"},
      {"ffn.gate", "ffn_gate.weight"},
      {"ffn.up", "ffn_up.weight"},
      {"ffn.down", "ffn_down.weight"},
      {"out.norm", "v.post_ln.weight"},
  };
  std::erase_if(rules, [&](const NameRule& rule) { return std::ranges::count(own, rule.kind, &NameRule::kind) > 0; });
  rules.insert(rules.end(), own.begin(), own.end());
  return {"v.blk.", rules};
}

ImportPlan plan_tower_import(const Json& config, const Json& processor, std::string_view origin) {
  const Config fields(config, std::string(origin));
  const std::string type = fields.text("model_type", "");
  const auto* family =
      std::ranges::find_if(kTowerFamilies, [&](const auto& known) { return type.starts_with(known.model_type); });
  if (family == kTowerFamilies.end() || !fields.has("vision_config"))
    fail(ErrorKind::kNotFound, "{} describes no vision tower that is supported", origin);
  return plan_of(family->model_type,
                 family->describe(fields, {processor, fmt::format("the processor beside {}", origin)}), origin);
}

ImportPlan plan_mmproj_import(const GgufFacts& facts, const Json& settings, const ModelSpec& model,
                              std::string_view origin) {
  const Mmproj file{facts, {settings, fmt::format("{}: clip", origin)}, model};
  const std::string type = file.clip.text("vision.projector_type", file.clip.text("projector_type", ""));
  const auto* family = std::ranges::find(kTowerFamilies, type, &TowerFamily::projector);
  if (family == kTowerFamilies.end())
    fail(ErrorKind::kUnsupported,
         "{}: the projector \"{:.40}\" is not supported: only those of Gemma 4, Qwen3.5 and SmolVLM are", origin, type);
  ImportPlan plan = plan_of(family->model_type, family->describe_mmproj(file), origin);
  plan.needed.clear();
  plan.unneeded = {"a.", "mm.a."};
  return plan;
}

}  // namespace coppice
