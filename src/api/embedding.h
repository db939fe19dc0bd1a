#pragma once

#include <functional>
#include <vector>

#include "engine/embedder_input.h"
#include "text/json_field.h"

// Embedding and reranking, as the server and the SDKs offer them. Errors name the field at fault.
namespace coppice {

class Engine;

constexpr size_t kMaxEmbeddedTexts = 2048;  // In one request.

// Texts that have been checked and tokenized, and what to do with their results.
class EmbeddingBatch {
 public:
  // `input` is a text, a list of token ids, or a list of either. It reads these of `options`: truncate, normalize,
  // dimensions, prompt and prompt_name.
  static EmbeddingBatch to_embed(const Engine& engine, const JsonField& input, const JsonField& options);
  // A document is a text, or an object with one. It reads these of `options`: truncate, instruction and raw_scores.
  static EmbeddingBatch to_rerank(const Engine& engine, const JsonField& query, const JsonField& documents,
                                  const JsonField& options);

  size_t size() const { return inputs_.size(); }
  int width() const { return width_; }  // Of each result. A score is one number.
  int64_t tokens() const;
  std::vector<std::vector<float>> run(Engine& engine, const std::function<bool()>& cancelled) const;

 private:
  enum class Finish : uint8_t { kNone, kUnitLength, kSigmoid };

  std::vector<EmbedderInput> inputs_;
  int width_ = 1;
  Finish finish_ = Finish::kNone;
};

}  // namespace coppice
