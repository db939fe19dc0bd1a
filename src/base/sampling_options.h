#pragma once

#include <climits>
#include <optional>
#include <string>
#include <vector>

namespace coppice {

// What a request can order or leave out, as with llama-server's `samplers`.
enum class SamplerStep { kPenalties, kDry, kTopNSigma, kTopK, kTypical, kTopP, kMinP, kXtc, kTemperature, kAdaptive };

// Sampling settings as a model or a user gives them. What is unset falls to the next default.
struct SamplingOptions {
  std::optional<float> temperature{};
  std::optional<int> top_k{};
  std::optional<float> top_p{};
  std::optional<float> min_p{};
  std::optional<float> repetition_penalty{};
  std::optional<float> presence_penalty{};
  std::optional<float> frequency_penalty{};
  std::optional<int> repeat_last_n{};
  std::optional<float> dry_multiplier{};
  std::optional<float> dry_base{};
  std::optional<int> dry_allowed_length{};
  std::optional<int> dry_penalty_last_n{};
  std::optional<float> top_n_sigma{};
  std::optional<float> typical_p{};
  std::optional<float> xtc_probability{};
  std::optional<float> xtc_threshold{};
  std::optional<float> dynatemp_range{};
  std::optional<float> dynatemp_exponent{};
  std::optional<float> adaptive_target{};
  std::optional<float> adaptive_decay{};
  std::optional<int> mirostat{};
  std::optional<float> mirostat_tau{};
  std::optional<float> mirostat_eta{};

  // These two are lists, so visit_sampling_fields leaves them out.
  std::optional<std::vector<std::string>> dry_sequence_breakers{};
  std::optional<std::vector<SamplerStep>> steps{};
};

struct SamplingField {
  const char* name;  // In requests and files. Its flag has hyphens.
  double low;
  double high;
  const char* help;
};

constexpr int kLongestDryRepeat = 128;  // A longer one is penalised as one of this length.

// The settings that come from llama-server, and that few other programs know.
template <class Visit, class... Sets>
void visit_further_sampling_fields(const Visit& visit, Sets&... sets) {
  using Field = SamplingField;
  visit(Field{"repeat_last_n", -1, INT_MAX, "The penalties look at the last N tokens; -1 is all"},
        sets.repeat_last_n...);
  visit(Field{"dry_multiplier", 0, 100, "DRY's penalty for extending a repeat; 0 is off"}, sets.dry_multiplier...);
  visit(Field{"dry_base", 0, 100, "Its factor for each further token of the repeat"}, sets.dry_base...);
  visit(Field{"dry_allowed_length", 0, kLongestDryRepeat, "The longest repeat that is free"},
        sets.dry_allowed_length...);
  visit(Field{"dry_penalty_last_n", -1, INT_MAX, "DRY looks at the last N tokens; -1 is all"},
        sets.dry_penalty_last_n...);
  visit(Field{"top_n_sigma", -1, 100, "Keep logits within X standard deviations of the best; 0 is off"},
        sets.top_n_sigma...);
  visit(Field{"typical_p", 0, 1, "Keep the most typical tokens up to this total probability"}, sets.typical_p...);
  visit(Field{"xtc_probability", 0, 1, "How often XTC drops the likeliest tokens"}, sets.xtc_probability...);
  visit(Field{"xtc_threshold", 0, 1, "It keeps only the last of those that are this likely"}, sets.xtc_threshold...);
  visit(Field{"dynatemp_range", 0, 100, "How far the temperature may move with the entropy"}, sets.dynatemp_range...);
  visit(Field{"dynatemp_exponent", 0, 100, "The power of the entropy that moves it"}, sets.dynatemp_exponent...);
  visit(Field{"adaptive_target", -1, 1, "Prefer tokens of about this probability; below 0 is off"},
        sets.adaptive_target...);
  visit(Field{"adaptive_decay", 0, 1, "The weight of earlier tokens in its running mean"}, sets.adaptive_decay...);
  visit(Field{"mirostat", 0, 2, "Mirostat's version, in place of the filters; 0 is off"}, sets.mirostat...);
  visit(Field{"mirostat_tau", 0, 100, "The surprise that it aims for, in bits"}, sets.mirostat_tau...);
  visit(Field{"mirostat_eta", 0, 100, "Its learning rate"}, sets.mirostat_eta...);
}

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
  visit_further_sampling_fields(visit, sets...);
}

}  // namespace coppice
