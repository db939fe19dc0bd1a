#pragma once

#include <optional>
#include <string_view>

#include "engine/engine.h"

namespace coppice {

// Means over the tokens that were predicted.
struct Evaluation {
  int64_t predictions = 0;
  double perplexity = 0;
  // With a reference:
  double reference_perplexity = 0;
  double kl = 0;              // KL(reference || model), in nats.
  double top1_agreement = 0;  // From 0 to 1.
};

// Scores the text, or its first `max_tokens`, in windows of model.context() tokens that do not overlap. Each starts
// with the tokenizer's start token, if it has one, and its first token is not predicted.
// `reference` may be null; otherwise it is another Engine with the same vocabulary.
Evaluation evaluate(Engine& model, Engine* reference, std::string_view text, std::optional<int> max_tokens);

}  // namespace coppice
