#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"

// z-lab's DFlash drafters, which are plain Qwen3 layers whatever their target, and Mirai's Weaver on top of them.
namespace coppice {
namespace {

// Spread evenly from the second layer to the third last, with halves rounded to even.
std::vector<int> usual_taps(int target_layers, int count) {
  if (count == 1) return {target_layers / 2};
  std::vector<int> tapped(count);
  for (int i = 0; i < count; ++i) tapped[i] = static_cast<int>(std::lrint(1 + i * (target_layers - 4.0) / (count - 1)));
  return tapped;
}

// In the first format the MLP has no gate. Its first matrix serves as ours, and the importer adds an up matrix that
// gives ones, and turns the table of positions into a matrix.
NameRules weaver_names(const WeaverSpec& weaver) {
  NameRules names = {
      {"feature_norm", "output_norm.weight"}, {"feature_in", "proposal_in.weight"}, {"token_norm", "embed_norm.weight"},
      {"token_in", "token_in.weight"},        {"mixer.norm", "norm_attn.weight"},   {"mixer.query", "qkv_proj.weight"},
      {"mixer.key", "qkv_proj.weight"},       {"mixer.value", "qkv_proj.weight"},   {"mixer.query", "q_proj.weight"},
      {"mixer.key", "k_proj.weight"},         {"mixer.value", "v_proj.weight"},     {"mixer.out", "o_proj.weight"},
      {"ffn.norm", "norm_mlp.weight"},        {"norm", "out_norm.weight"},          {"out", "lm_head_query_in.weight"}};
  if (weaver.learned_positions) {
    names.insert(
        names.end(),
        {{"ffn.gate", "fc1.weight"}, {"ffn.up", "ones.weight"}, {"ffn.down", "fc2.weight"}, {"positions", "pos_emb"}});
  } else {
    names.insert(
        names.end(),
        {{"ffn.gate", "gate_up_proj.weight"}, {"ffn.up", "gate_up_proj.weight"}, {"ffn.down", "down_proj.weight"}});
  }
  return names;
}

}  // namespace

FamilyModel describe_dflash(const Config& config) {
  for (const std::string& architecture : config.texts("architectures")) {
    if (architecture == "DFlashDraftModel") continue;
    fail(ErrorKind::kUnsupported, "{}: the drafter \"{:.60}\" is not supported (known: DFlashDraftModel)",
         config.origin(), architecture);
  }
  const Config own = config.object("dflash_config").value_or(config);
  for (const char* key : {"input_embedding_scale", "output_multiplier", "final_logit_softcapping"}) {
    if (own.has(key)) fail(ErrorKind::kUnsupported, "{}: \"{}\" is not supported", own.origin(), key);
  }
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  DrafterSpec spec{read_plain_decoder(config, attention)};
  spec.stack.tied_head = false;
  read_optional_windows(config, kMaxLayers, spec.stack);
  for (LayerSpec& layer : spec.stack.layers) {
    auto& mixer = std::get<AttentionSpec>(layer.mixer);
    mixer.both_ways = !config.flag("is_causal", mixer.window > 0);
    if (mixer.both_ways) mixer.window = 0;
  }
  spec.block = (own.has("block_size") ? own : config).count("block_size", kMaxDraftBlock);
  spec.mask_token = own.index("mask_token_id", kMaxVocab, -1);
  spec.target_layers = config.count("num_target_layers", kMaxLayers);
  spec.tapped = own.has("target_layer_ids")
                    ? own.indices("target_layer_ids")
                    : usual_taps(spec.target_layers, static_cast<int>(spec.stack.layers.size()));
  check_spec(spec, config.origin());
  const NameRules names = {{"feature_norm", "hidden_norm.weight"}, {"in", "fc.weight"}, {"norm", "norm.weight"}};
  return {
      .spec = {},
      .drafter = {{spec, locate_tensors(spec.stack, tensors_of(spec), names, {"layers.", safetensors_names().usual})}}};
}

void require_dflash_width(const Config& weaver, const char* key, const DrafterSpec& dflash) {
  const int width = weaver.count(key, kMaxWidth);
  if (width == dflash.stack.width) return;
  fail(ErrorKind::kInvalidArgument, "{}: \"{}\" is {}, but DFlash's width is {}", weaver.origin(), key, width,
       dflash.stack.width);
}

ImportPlan plan_weaver_import(const Json& config, const DrafterSpec& dflash, std::string_view origin) {
  const Config fields(config, std::string(origin));
  for (const char* key : {"d_model", "d_embed"}) require_dflash_width(fields, key, dflash);
  for (const auto& [key, known] : {std::pair{"encoder_mode", 3}, {"score_head", 4}}) {
    if (const int value = fields.index(key, kMaxWidth, known); value != known) {
      fail(ErrorKind::kUnsupported, "{}: \"{}\" is {}, and only {} is supported", origin, key, value, known);
    }
  }
  const Json as_llama = {{"vocab_size", dflash.stack.vocab},
                         {"hidden_size", fields.count("d_rank", kMaxWidth)},
                         {"num_hidden_layers", fields.count("num_layers", kMaxLayers)},
                         {"num_attention_heads", fields.count("num_heads", kMaxWidth)},
                         {"intermediate_size", fields.count("mlp_dim", kMaxWidth)},
                         {"rope_theta", fields.positive("rope_base", 1)},
                         {"mlp_bias", true}};
  const Config sizes(as_llama, std::string(origin));
  AttentionSpec attention = read_attention(sizes);
  attention.bias = true;
  WeaverSpec weaver{read_plain_decoder(sizes, attention), fields.count("candidate_pool_size", kMaxDraftPool),
                    std::min(fields.count("K", kMaxContext), dflash.block - 1), !fields.has("rope_base")};
  if (weaver.learned_positions) {
    std::ranges::fill(weaver.stack.ropes.front(), 0.0F);
    weaver.stack.activation = Activation::kGelu;
  }
  ImportPlan plan{"Weaver", weaver.stack, {}, {}};
  plan.drafter = dflash;
  plan.drafter->weaver = weaver;
  plan.is_drafter = true;
  check_spec(*plan.drafter, origin);
  plan.tensors =
      locate_tensors(weaver.stack, tensors_of(weaver, dflash.stack.width), weaver_names(weaver), {"blocks.", {}});
  return plan;
}

}  // namespace coppice
