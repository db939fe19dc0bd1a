#pragma once

#include <array>

#include "model/families/config.h"
#include "model/families/gguf_config.h"
#include "model/families/names.h"
#include "model/text_conventions.h"

namespace coppice {

struct FamilyDrafter {
  DrafterSpec spec;
  std::vector<TensorPlan> tensors;
};

// What a family makes of a config.json.
struct FamilyModel {
  ModelSpec spec;  // It has no layers if the checkpoint is only a drafter.
  NameRules names{};
  std::vector<std::string> unneeded{};  // As in ImportPlan.
  TextConventions conventions{};
  bool paired_rope = false;  // A GGUF file's queries and keys have the two of each RoPE pair side by side.
  std::optional<FamilyDrafter> drafter{};
  // As in ImportPlan.
  bool ties_missing_head = false;
  std::vector<std::string> redundant{};
  std::optional<EmbedderSpec> embedder{};
  const NameScheme* scheme = nullptr;  // If set, in place of the usual one for its kind of file.
  std::vector<std::pair<std::string, std::string>> other_spellings{};  // As allow_spelling takes them.
};

FamilyModel describe_bert(const Config& config);
FamilyModel describe_dflash(const Config& config);
void require_dflash_width(const Config& weaver, const char* key, const DrafterSpec& dflash);
FamilyModel describe_gemma3(const Config& config);
FamilyModel describe_gemma4(const Config& config);
FamilyModel describe_gemma4_assistant(const Config& config);
FamilyModel describe_gpt_oss(const Config& config);
FamilyModel describe_granite(const Config& config);
FamilyModel describe_lfm2(const Config& config);
FamilyModel describe_llama(const Config& config);
FamilyModel describe_ministral3(const Config& config);
FamilyModel describe_mistral(const Config& config);
FamilyModel describe_mistral3(const Config& config);
FamilyModel describe_phi3(const Config& config);
FamilyModel describe_qwen2(const Config& config);
FamilyModel describe_qwen3(const Config& config);
// Changes the model if its config, or what is stated of it, makes it an embedder or a reranker.
void make_qwen3_embedder(const Config& config, std::optional<EmbedderSpec> stated, FamilyModel& model);
FamilyModel describe_qwen3_5(const Config& config);
FamilyModel describe_qwen3_5_mtp(const Config& config);
TextConventions qwen3_5_conventions();
FamilyModel describe_smollm3(const Config& config);
FamilyModel describe_smolvlm(const Config& config);

struct Family {
  std::string_view model_type;  // As config.json has it.
  FamilyModel (*describe)(const Config&);
};

inline constexpr std::array kFamilies = {
    Family{"bert", describe_bert},
    Family{"gemma3", describe_gemma3},
    Family{"gemma3_text", describe_gemma3},
    Family{"gemma4", describe_gemma4},
    Family{"gemma4_assistant", describe_gemma4_assistant},
    Family{"gemma4_text", describe_gemma4},
    Family{"gemma4_unified", describe_gemma4},
    Family{"gemma4_unified_assistant", describe_gemma4_assistant},
    Family{"gemma4_unified_text", describe_gemma4},
    Family{"gpt_oss", describe_gpt_oss},
    Family{"granite", describe_granite},
    Family{"granitemoe", describe_granite},
    Family{"idefics3", describe_smolvlm},
    Family{"lfm2", describe_lfm2},
    Family{"lfm2_moe", describe_lfm2},
    Family{"llama", describe_llama},
    Family{"ministral3", describe_ministral3},
    Family{"mistral", describe_mistral},
    Family{"mistral3", describe_mistral3},
    Family{"phi3", describe_phi3},
    Family{"qwen2", describe_qwen2},
    Family{"qwen3", describe_qwen3},
    Family{"qwen3_moe", describe_qwen3},
    Family{"qwen3_5", describe_qwen3_5},
    Family{"qwen3_5_text", describe_qwen3_5},
    Family{"qwen3_5_moe", describe_qwen3_5},
    Family{"qwen3_5_moe_text", describe_qwen3_5},
    Family{"qwen3_5_mtp", describe_qwen3_5_mtp},
    Family{"smollm3", describe_smollm3},
    Family{"smolvlm", describe_smolvlm},
};

FamilyModel describe_bert_gguf(GgufConfig& gguf);
FamilyModel describe_gemma3_gguf(GgufConfig& gguf);
FamilyModel describe_gemma4_gguf(GgufConfig& gguf);
FamilyModel describe_gemma4_assistant_gguf(GgufConfig& gguf);
FamilyModel describe_gpt_oss_gguf(GgufConfig& gguf);
FamilyModel describe_granite_gguf(GgufConfig& gguf);
FamilyModel describe_lfm2_gguf(GgufConfig& gguf);
FamilyModel describe_llama_gguf(GgufConfig& gguf);
FamilyModel describe_mistral3_gguf(GgufConfig& gguf);
FamilyModel describe_phi3_gguf(GgufConfig& gguf);
FamilyModel describe_qwen2_gguf(GgufConfig& gguf);
FamilyModel describe_qwen3_gguf(GgufConfig& gguf);
FamilyModel describe_qwen3_5_gguf(GgufConfig& gguf);
FamilyModel describe_smollm3_gguf(GgufConfig& gguf);

struct GgufFamily {
  std::string_view architecture;  // As general.architecture has it.
  std::string_view model_type;
  FamilyModel (*describe)(GgufConfig&);
};

inline constexpr std::array kGgufFamilies = {
    GgufFamily{"bert", "bert", describe_bert_gguf},
    GgufFamily{"gemma3", "gemma3", describe_gemma3_gguf},
    GgufFamily{"gemma4", "gemma4", describe_gemma4_gguf},
    GgufFamily{"gemma4-assistant", "gemma4_assistant", describe_gemma4_assistant_gguf},
    GgufFamily{"gpt-oss", "gpt_oss", describe_gpt_oss_gguf},
    GgufFamily{"granite", "granite", describe_granite_gguf},
    GgufFamily{"granitemoe", "granitemoe", describe_granite_gguf},
    GgufFamily{"lfm2", "lfm2", describe_lfm2_gguf},
    GgufFamily{"lfm2moe", "lfm2_moe", describe_lfm2_gguf},
    GgufFamily{"llama", "llama", describe_llama_gguf},
    GgufFamily{"mistral3", "mistral3", describe_mistral3_gguf},
    GgufFamily{"phi3", "phi3", describe_phi3_gguf},
    GgufFamily{"qwen2", "qwen2", describe_qwen2_gguf},
    GgufFamily{"qwen3", "qwen3", describe_qwen3_gguf},
    GgufFamily{"qwen3moe", "qwen3_moe", describe_qwen3_gguf},
    GgufFamily{"qwen35", "qwen3_5", describe_qwen3_5_gguf},
    GgufFamily{"qwen35moe", "qwen3_5_moe", describe_qwen3_5_gguf},
    GgufFamily{"smollm3", "smollm3", describe_smollm3_gguf},
};

}  // namespace coppice
