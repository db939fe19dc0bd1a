#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"
#include "format/packed_file.h"
#include "model/drafter_spec.h"
#include "model/embedder_spec.h"
#include "model/text_conventions.h"
#include "model/tower_spec.h"

namespace coppice {

// The packed file's entries that are not tensors.
constexpr const char* kInfoEntry = "info";            // ModelInfo as JSON.
constexpr const char* kTokenizerEntry = "tokenizer";  // Tokenizer::serialize().
constexpr const char* kStampEntry = "source_stamp";   // Source::stamp() as it was at the import.

// Everything in a packed model but its weights and tokenizer.
struct ModelInfo {
  ModelSpec spec;
  std::string family;
  std::string source;    // A hub repo or a folder.
  std::string revision;  // The hub's commit; empty for a folder.
  Encoding quant = Encoding::kQ4;
  bool random_weights = false;
  std::string import_note;                            // What converting a quantised source cost, if anything.
  std::string chat_template;                          // Empty if the model has none.
  std::map<std::string, std::string> special_tokens;  // The template's variables, such as bos_token.
  std::vector<TokenId> stop_ids;
  std::vector<TokenId> suppressed_ids;  // Never generated.
  SamplingOptions sampling;             // As the model's own files give it.
  TextConventions conventions;
  int calibration_tokens = 0;  // How many the quantiser was calibrated on.
  bool has_signs = false;      // Some matrix has input or output signs.

  std::optional<DrafterSpec> drafter;  // The model's own MTP head or DFlash, unless
  bool is_drafter = false;             // the file holds nothing else. `spec` is then the drafter's stack,
  std::string target;                  // and this the source of the model that it was made for, if that is known.

  std::optional<EmbedderSpec> embedder;
  std::optional<TowerSpec> tower;  // If set, the file holds only this. `spec` is its stack, and `target` its model.

  std::string_view kind() const { return !embedder ? "chat" : embedder->reranks() ? "reranker" : "embedder"; }
  bool can_chat() const { return !embedder && !chat_template.empty(); }
};

// Throws kInvalidArgument, naming both, if a trained drafter was made for another model.
void check_drafter_fits(const ModelInfo& drafter, const ModelInfo& target);

// The token that must open every text for this model, whether or not its tokenizer adds it. Empty for most families.
std::string_view required_start_token(const ModelInfo& info);

Json sampling_to_json(const SamplingOptions& sampling);
std::string serialize_model_info(const ModelInfo& info);
ModelInfo read_model_info(const PackedFile& file);

}  // namespace coppice
