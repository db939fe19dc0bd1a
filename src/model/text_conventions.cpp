#include "model/text_conventions.h"

#include <algorithm>

namespace coppice {

SamplingOptions with_defaults(SamplingOptions asked, const SamplingOptions& files, const TextConventions& family,
                              bool thinking) {
  const auto fill = []<class Number>(const SamplingField& field, std::optional<Number>& setting,
                                     const std::optional<Number>& advised) {
    if (!setting && advised)
      setting = std::clamp(*advised, static_cast<Number>(field.low), static_cast<Number>(field.high));
  };
  const auto fill_from = [&](const SamplingOptions& defaults) { visit_sampling_fields(fill, asked, defaults); };
  bool repeats_advice = true;
  const auto compare = [&](const SamplingField& /*field*/, const auto& own, const auto& advised) {
    if (own && own != advised) repeats_advice = false;
  };
  visit_sampling_fields(compare, files, family.thinking);
  if (thinking || !repeats_advice || asked.temperature == 0) fill_from(files);
  if (asked.temperature != 0) fill_from(thinking ? family.thinking : family.plain);
  return asked;
}

}  // namespace coppice
