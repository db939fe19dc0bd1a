#include "engine/sampling_in_force.h"

namespace coppice {

Sampling sampling_in_force(const SamplingOptions& asked, const ModelInfo& model, bool thinking) {
  const SamplingOptions chosen = with_defaults(asked, model.sampling, model.conventions, thinking);
  Sampling sampling{.temperature = 0.7F};
  const auto pick = [](const SamplingField& /*field*/, auto& setting, const auto& option) {
    setting = option.value_or(setting);
  };
  visit_sampling_fields(pick, sampling, chosen);
  sampling.dry_sequence_breakers =
      chosen.dry_sequence_breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"});
  sampling.steps = chosen.steps;
  return sampling;
}

}  // namespace coppice
