#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"
#include "format/packed_file.h"
#include "model/model_spec.h"

namespace coppice {

// The packed file's entries that are not tensors.
constexpr const char* kInfoEntry = "info";            // ModelInfo as JSON.
constexpr const char* kTokenizerEntry = "tokenizer";  // Tokenizer::serialize().
constexpr const char* kStampEntry = "source_stamp";   // Source::stamp() as it was at the import.

// Sampling settings as a model or a user gives them. What is unset falls to the next default.
struct SamplingOptions {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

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
  SamplingOptions sampling;
};

std::string serialize_model_info(const ModelInfo& info);
ModelInfo read_model_info(const PackedFile& file);

}  // namespace coppice
