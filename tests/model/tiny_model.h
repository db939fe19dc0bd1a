#pragma once

#include <nlohmann/json.hpp>
#include <numeric>

#include "backend/devices.h"
#include "format/packed_writer.h"
#include "format/random_values.h"
#include "format/support.h"
#include "model/family.h"
#include "model/model.h"
#include "model/model_info.h"

namespace coppice {

constexpr int kTinyVocab = 100;

inline Json tiny_config() {
  return parse_json(R"({"model_type": "llama", "vocab_size": 100, "hidden_size": 72, "intermediate_size": 100,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 20,
      "attention_bias": true, "mlp_bias": true, "max_position_embeddings": 2000})",
                    "config.json");
}

// The small Llama with some of its fields replaced.
inline ModelSpec tiny_spec(std::string_view changes = "{}") {
  Json config = tiny_config();
  config.update(parse_json(changes, "changes"));
  return plan_import(config, "config.json").spec;
}

// Between them these have every kind of mixer and of feed-forward block.
constexpr const char* kTinyQwenMixture =
    R"({"model_type": "qwen3_5_moe_text", "head_dim": 16, "full_attention_interval": 2,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 12, "linear_value_head_dim": 20,
    "linear_conv_kernel_dim": 4, "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 24,
    "shared_expert_intermediate_size": 20})";
constexpr const char* kTinyGemmaMixture = R"({"model_type": "gemma4_text", "sliding_window": 7, "global_head_dim": 24,
    "attention_k_eq_v": true, "final_logit_softcapping": 30, "enable_moe_block": true, "num_experts": 8,
    "top_k_experts": 3, "moe_intermediate_size": 24, "rope_parameters": {"sliding_attention": {}, "full_attention": {}}})";
constexpr const char* kTinySmallGemma = R"({"model_type": "gemma4_text", "sliding_window": 7, "global_head_dim": 24,
    "num_hidden_layers": 4, "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 20, "use_double_wide_mlp": true,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
    "rope_parameters": {"sliding_attention": {}, "full_attention": {}}})";
constexpr const char* kTinyMinistral = R"({"model_type": "ministral3", "rope_parameters": {"rope_type": "yarn",
    "factor": 4, "original_max_position_embeddings": 3, "llama_4_scaling_beta": 0.1}})";
constexpr const char* kTinyLfmMixture = R"({"model_type": "lfm2_moe", "layer_types": ["full_attention", "conv"],
    "num_dense_layers": 1, "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 24})";
constexpr const char* kTinyGptOss =
    R"({"model_type": "gpt_oss", "sliding_window": 7, "num_local_experts": 8, "num_experts_per_tok": 2})";

// Writes a model with every parameter random: a small Llama, unless `info` has a spec.
inline void write_tiny_model(const std::filesystem::path& path, Encoding quant, unsigned seed, ModelInfo info = {},
                             const std::string& tokenizer = "none") {
  if (info.spec.layers.empty()) info.spec = tiny_spec();
  std::mt19937 random(seed);
  std::vector<std::string> contents = {serialize_model_info(info), tokenizer};
  std::vector<EntryPlan> entries = {{kInfoEntry, contents[0].size(), {}}, {kTokenizerEntry, tokenizer.size(), {}}};
  std::vector<TensorSpec> tensors = info.is_drafter ? std::vector<TensorSpec>()
                                    : info.tower    ? tensors_of(*info.tower, info.spec)
                                                    : tensors_of(info.spec);
  if (info.drafter) std::ranges::move(tensors_of(*info.drafter), std::back_inserter(tensors));
  for (const TensorSpec& tensor : tensors) {
    const float mean = tensor.role == TensorRole::kNorm ? 1.0F : tensor.role == TensorRole::kDecay ? -1.0F : 0.0F;
    auto values = normal_values(random, tensor.rows * tensor.cols, 0.2F, mean);
    if (tensor.role == TensorRole::kBound) values = {tensor.name.ends_with("min") ? -2.0F : 2.0F};
    if (tensor.role == TensorRole::kTokens) {
      std::iota(values.begin(), values.end(), 0.0F);
      std::ranges::shuffle(values, random);
    }
    const auto layout = stored_layout(tensor, quant);
    const auto tiles = layout ? packed_matrix(*layout, values) : std::vector<std::byte>();
    const auto bytes = layout ? std::span(tiles) : std::as_bytes(std::span(values));
    contents.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    entries.push_back({tensor.name, bytes.size(), layout});
  }
  const File file = File::open_to_write(path);
  PackedWriter writer(file, lay_out_entries(entries));
  for (size_t i = 0; i < contents.size(); ++i) writer.write_entry(i, contents[i]);
  writer.finish();
}

// For a tiny model: an MTP head with experts, DFlash with a window, and DFlash with Weaver. For the tiny Gemma
// mixture also an assistant, with clusters.
inline std::vector<ModelInfo> tiny_drafters(const ModelSpec& target = {}) {
  Json dflash = tiny_config();
  dflash.update(parse_json(R"({"num_target_layers": 2, "block_size": 5, "dflash_config": {"mask_token_id": 9,
      "target_layer_ids": [1, 0]}})",
                           "dflash"));
  const DrafterSpec plain = plan_import(dflash, "dflash").drafter.value();
  dflash.update({{"layer_types", {"sliding_attention", "full_attention"}}, {"sliding_window", 9}});
  const Json weaver = parse_json(R"({"d_model": 72, "d_embed": 72, "d_rank": 40, "num_layers": 2, "num_heads": 2,
      "mlp_dim": 30, "K": 3, "candidate_pool_size": 20, "rope_base": 100.0})",
                                 "weaver");
  Json mtp = tiny_config();
  mtp.update(parse_json(kTinyQwenMixture, "mtp"));
  mtp["mtp_num_hidden_layers"] = 1;
  std::vector<ModelInfo> infos;
  std::vector specs = {plan_import(mtp, "mtp").drafter, plan_import(dflash, "dflash").drafter,
                       plan_weaver_import(weaver, plain, "weaver").drafter};
  if (target == tiny_spec(kTinyGemmaMixture)) {
    Json assistant = tiny_config();
    assistant.update(parse_json(kTinyGemmaMixture, "assistant"));
    assistant.update(parse_json(R"({"model_type": "gemma4_assistant", "backbone_hidden_size": 72, "hidden_size": 40,
        "num_attention_heads": 6, "enable_moe_block": false, "use_ordered_embeddings": true, "num_centroids": 10,
        "centroid_intermediate_top_k": 7})",
                                "assistant"));
    specs.push_back(plan_import(assistant, "assistant").drafter);
  }
  for (const auto& spec : specs) {
    ModelInfo& info = infos.emplace_back();
    info.spec = spec.value().stack;
    info.drafter = spec;
    info.is_drafter = true;
  }
  return infos;
}

inline std::unique_ptr<Model> tiny_model(Backend& backend, Encoding quant = Encoding::kQ4, unsigned seed = 1,
                                         const ModelSpec& spec = tiny_spec(), const ModelOptions& options = {}) {
  const TemporaryFolder folder;
  ModelInfo info;
  info.spec = spec;
  write_tiny_model(folder / "model", quant, seed, info);
  return std::make_unique<Model>(backend, PackedFile(folder / "model"), spec, options);
}

inline std::vector<TokenId> random_tokens(std::mt19937& random, size_t count) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % kTinyVocab);
  return tokens;
}

}  // namespace coppice
