#include "server/llama/generation_settings.h"

#include "text/json_field.h"
#include "text/sampler_names.h"

namespace coppice::server {

Json sampler_settings(const Sampling& sampling) {
  Json settings = Json::object();
  const auto write = [&]<class Number>(const SamplingField& field, Number value) {
    const std::string name = std::string_view(field.name) == "repetition_penalty" ? "repeat_penalty" : field.name;
    settings[name] = std::is_integral_v<Number> ? Json(value) : json_number(static_cast<float>(value));
  };
  visit_sampling_fields(write, sampling);
  settings["dry_sequence_breakers"] = sampling.dry_sequence_breakers;
  Json& names = settings["samplers"] = Json::array();
  for (const SamplerStep step : sampling.steps_in_order()) names.push_back(kSamplerNames[static_cast<size_t>(step)]);
  return settings;
}

Json reply_settings(const ChatRequest& request) {
  Json biases = Json::array();
  for (const auto& [token, bias] : request.logit_bias)
    biases.push_back({{"bias", std::isfinite(bias) ? json_number(bias) : Json()}, {"token", token}});
  const int limit = request.max_tokens.value_or(-1);
  return {{"seed", request.seed.value_or(UINT32_MAX)},  // That number stands for a fresh one.
          {"max_tokens", limit},
          {"n_predict", limit},
          {"stop", request.stop},
          {"ignore_eos", request.ignore_eos},
          {"n_probs", request.logprobs.value_or(0)},
          {"logit_bias", std::move(biases)},
          {"grammar", request.grammar}};
}

}  // namespace coppice::server
