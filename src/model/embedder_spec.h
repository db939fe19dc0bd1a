#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

// The start of the names of a reranker's last matrices. They are small, and the host applies them.
constexpr std::string_view kScorerPrefix = "scorer.";

// Which of a text's hidden states make its vector.
enum class Pooling : uint8_t { kMean, kFirst, kLast };

// How a reranker gets a score, which is a logit, from the vector of a query and a document.
enum class Scoring : uint8_t {
  kNone,        // It is no reranker.
  kClassifier,  // A matrix of one row.
  kPooler,      // The same after a square matrix and tanh, both with biases.
  kTwoRows,     // The first row's result less the second's.
  kYesOrNo,     // The same with the head's rows for those two words.
};

// Of a model that turns a text into a vector or a score, and writes nothing.
struct EmbedderSpec {
  Pooling pooling = Pooling::kMean;
  Scoring scoring = Scoring::kNone;
  std::map<std::string, std::string> prompts{};  // By name: what may go before a text.
  std::string default_prompt{};                  // The name of one.
  // If set, a reranker reads these, with the instruction, the query and the document between.
  std::vector<std::string> frame{};
  std::string instruction{};

  bool reranks() const { return scoring != Scoring::kNone; }
  bool operator==(const EmbedderSpec&) const = default;
};

Json spec_to_json(const EmbedderSpec& spec);
EmbedderSpec embedder_spec_from_json(const Json& json, std::string_view origin);

}  // namespace coppice
