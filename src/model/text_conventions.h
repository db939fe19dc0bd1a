#pragma once

#include <optional>
#include <string>
#include <vector>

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

// Calls visit(name, pointer to member) for each.
template <class Visit>
void visit_sampling_fields(Visit visit) {
  visit("temperature", &SamplingOptions::temperature);
  visit("top_k", &SamplingOptions::top_k);
  visit("top_p", &SamplingOptions::top_p);
  visit("min_p", &SamplingOptions::min_p);
  visit("repetition_penalty", &SamplingOptions::repetition_penalty);
  visit("presence_penalty", &SamplingOptions::presence_penalty);
  visit("frequency_penalty", &SamplingOptions::frequency_penalty);
}

// What a family's makers say in their model cards, and its checkpoints often leave out.
struct TextConventions {
  SamplingOptions plain{};
  SamplingOptions thinking{};
  std::vector<std::string> stop_tokens{};
  std::string thought_open = "<think>";
  std::string thought_close = "</think>";
};

// Fills what `asked` leaves unset from the model's own files, and then from its family's advice. Two exceptions:
// - A file has room for one set. If it only repeats the advice for thinking, a plain reply takes the plain advice.
// - Advice is for sampling. At a temperature of 0 none is taken, so that its penalties never alter a greedy reply.
SamplingOptions with_defaults(SamplingOptions asked, const SamplingOptions& files, const TextConventions& family,
                              bool thinking);

}  // namespace coppice
