#include "model/text_conventions.h"

namespace coppice {

SamplingOptions with_defaults(SamplingOptions asked, const SamplingOptions& files, const TextConventions& family,
                              bool thinking) {
  const auto fill_from = [&](const SamplingOptions& defaults) {
    visit_sampling_fields([&](const char* /*name*/, auto field) {
      if (!(asked.*field)) asked.*field = defaults.*field;
    });
  };
  bool repeats_advice = true;
  visit_sampling_fields([&](const char* /*name*/, auto field) {
    if (files.*field && files.*field != family.thinking.*field) repeats_advice = false;
  });
  if (thinking || !repeats_advice || asked.temperature == 0) fill_from(files);
  if (asked.temperature != 0) fill_from(thinking ? family.thinking : family.plain);
  return asked;
}

}  // namespace coppice
