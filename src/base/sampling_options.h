#pragma once

#include <climits>
#include <optional>

namespace coppice {

// Sampling settings as a model or a user gives them. What is unset falls to the next default.
struct SamplingOptions {
  std::optional<float> temperature{};
  std::optional<int> top_k{};
  std::optional<float> top_p{};
  std::optional<float> min_p{};
  std::optional<float> repetition_penalty{};
  std::optional<float> presence_penalty{};
  std::optional<float> frequency_penalty{};
};

struct SamplingField {
  const char* name;  // In requests and files. Its flag has hyphens.
  double low;
  double high;
  const char* help;
};

// Calls visit(field, sets.that_field...) for each setting. A set is anything with SamplingOptions' member names.
template <class Visit, class... Sets>
void visit_sampling_fields(const Visit& visit, Sets&... sets) {
  using Field = SamplingField;
  visit(Field{"temperature", 0, 100, "0 always takes the likeliest token"}, sets.temperature...);
  visit(Field{"top_k", 0, INT_MAX, "Keep the N likeliest tokens; 0 keeps all"}, sets.top_k...);
  visit(Field{"top_p", 0, 1, "Keep the likeliest tokens up to this total probability"}, sets.top_p...);
  visit(Field{"min_p", 0, 1, "Drop tokens less than X times as likely as the best"}, sets.min_p...);
  visit(Field{"repetition_penalty", 0.01, 100, "Scales the logits of tokens seen; 1 is off"},
        sets.repetition_penalty...);
  visit(Field{"presence_penalty", -2, 2, "Taken from the logit of a token in the reply"}, sets.presence_penalty...);
  visit(Field{"frequency_penalty", -2, 2, "The same, for each time it appeared"}, sets.frequency_penalty...);
}

}  // namespace coppice
