#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/sampling_options.h"

namespace coppice {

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
